"""A traced problem as a Gymnasium environment."""

from __future__ import annotations

import math
import re
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.utils import EzPickle

from evocontrol.engine.interactive import Stepper
from evocontrol.errors import InputError
from evocontrol.model import scenarios as sets
from evocontrol.model.metrics import Outcome
from evocontrol.model.traced import TracedProblem


class ProblemEnv(gymnasium.Env[np.ndarray, np.ndarray], EzPickle):
    """A step's reward is what the episode's cost fell by. `reset(options={"scenario": ...})` sets the scenario."""

    def __init__(self, problem: TracedProblem, failure_cost: float | None, render_mode: str | None = None) -> None:
        if render_mode is not None:
            raise InputError(
                f"This environment draws nothing, so render_mode must be None, but is {render_mode!r}. "
                "To see a controller at work, use ec.view."
            )
        EzPickle.__init__(self, problem, failure_cost)
        interface, scoring = problem.interface, problem.scoring
        used = scoring.objective.graph.used(0) if scoring.objective else ()
        if margins := [
            m.label for m, uses in zip(scoring.measures, used, strict=False) if uses and isinstance(m.source, str)
        ]:
            raise InputError(f"The cost holds {margins[0]}, which no episode shows. Move it to require=.")
        self.problem, self.dt = problem, problem.dt
        self._stepper: Stepper | None = None
        self._failure_cost = 0.0 if failure_cost is None and not problem.wants_safety else failure_cost
        self.observation_space = gymnasium.spaces.Box(
            -np.inf, np.inf, (len(interface.readings + interface.setpoints),), np.float64
        )
        low, high = np.array([entry.bounds for entry in interface.inputs]).T
        self.action_space = gymnasium.spaces.Box(low, high, dtype=np.float64)
        name = re.sub(r"[^\w-]", "_", problem.name) or "problem"
        self.spec = EnvSpec(
            f"evocontrol/{name}", partial(ProblemEnv, problem, failure_cost), max_episode_steps=problem.steps
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        problem, rng = self.problem, self.np_random
        if options and "scenario" in options:
            scenarios = sets.listed(problem, [options["scenario"]], rng)
        else:
            scenarios = sets.draw(problem, 1, rng, first=int(rng.integers(len(problem.cases) or 1)))
        self._stepper = stepper = Stepper(problem, scenarios)
        self._cost, self._highest_cost = 0.0, 1.0
        return self._observation(stepper), {"scenario": scenarios[0]}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        problem, stepper = self.problem, self._stepper
        if stepper is None:
            raise ResetNeeded("Call reset() before the first step, and when an episode has ended.")
        names, commands = problem.interface.input_names, np.asarray(action, float).ravel()
        if len(commands) != len(names):
            raise InputError(f"Expected an action of {len(names)} values ({', '.join(names)}), got {len(commands)}.")
        stepper.step(commands)
        metrics = stepper.metrics
        values = [metrics[m.source] if isinstance(m.source, int) else math.nan for m in problem.scoring.measures]
        cost = self._cost_of(values, stepper.steps)
        # A metric may have no value until its window has begun.
        charge, self._cost = (cost - self._cost, cost) if math.isfinite(cost) else (0.0, self._cost)
        self._highest_cost = max(self._highest_cost, charge)
        if stepper.outcome >= Outcome.FAILURE:
            each = self._highest_cost if self._failure_cost is None else self._failure_cost
            charge += each * (problem.steps + 1 - stepper.steps)
        terminated = stepper.outcome != Outcome.TIMEOUT
        truncated, info = not terminated and stepper.steps >= problem.steps, {}
        if terminated or truncated:
            measured = zip(problem.scoring.measures, values, strict=True)
            labelled = {m.label: float(value) for m, value in measured if isinstance(m.source, int)}
            self._stepper, info = None, {"outcome": stepper.outcome.name.lower(), "cost": cost, "metrics": labelled}
        return self._observation(stepper), 0.0 - charge, terminated, truncated, info

    def _cost_of(self, values: list[float], steps: int) -> float:
        """Where arriving is all that is asked, each step until then costs 1."""
        scoring = self.problem.scoring
        return float(scoring.objective.graph(values)[0] if scoring.objective else steps * scoring.can_succeed)

    @staticmethod
    def _observation(stepper: Stepper) -> np.ndarray:
        return np.nan_to_num(np.array([*stepper.signals["y"], *stepper.setpoints.values()], float))
