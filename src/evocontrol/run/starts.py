"""Where a family's search begins: at a controller of any kind, or at a classical design."""

from __future__ import annotations

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import FixedForm, Form
from evocontrol.controllers.linear import WeightedPowers
from evocontrol.engine.batch import Controllers
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.engine.recording import by_channel
from evocontrol.errors import InputError
from evocontrol.linear.equations import on_arrays
from evocontrol.linear.target import target
from evocontrol.model import scenarios as sets
from evocontrol.run.plant_task import PlantTask
from evocontrol.run.task import ScoringOptions
from evocontrol.search.cmaes import CMAES
from evocontrol.search.indirect import Indirect
from evocontrol.search.space import Space
from evocontrol.synthesis.static import StaticGains

_DESIGNS = 32  # in a generation of the search for the LQR's weights
_GENERATIONS = 4  # of that search; the family's own does the rest
_SCENARIOS = 16  # that the designs are scored on
_NEGLIGIBLE = 1e-4  # the share of an input's size below which a term is left out
_EPISODES = 8  # of a controller that a family imitates
_MOST_STEPS = 600  # of each
_ITERATIONS = 20  # of the least squares that fit the family to them
_NUDGE = 1e-6  # of a gene's range, for finite differences
_DAMPINGS = np.geomspace(1e-9, 10, 8)  # that are tried side by side in each iteration
MOST_FITTED = 400  # genes


def classical_start(task: PlantTask, form: Form, seed: int) -> np.ndarray | None:
    """A candidate that acts as an LQR does near the target, if the form can be one and that keeps the plant going."""
    aim, survey, interface = target(task.stated), task.survey, form.interface
    if aim is None or not aim.is_wanted or not task.stated.wants_safety:
        return None
    sizes, inputs = np.array(survey.feature_sizes), np.array(survey.input_sizes)
    if form.linear_candidate(np.zeros((len(inputs), len(sizes))), np.zeros(len(inputs)), survey) is None:
        return None
    try:
        static = StaticGains(task.stated, interface, getattr(form.family, "features", None))
        judged = static.form = form if isinstance(form, WeightedPowers) else static.form
    except InputError:
        return None
    choosing = CMAES(population=_DESIGNS).start(static.choices, seed)
    searcher = Indirect(choosing, static.genes)
    scenarios = task.draw(sets.whole_rounds(task.problem, _SCENARIOS), np.random.default_rng(seed))
    for _ in range(_GENERATIONS):
        searcher.tell(task.score(judged, searcher.ask(), scenarios, ScoringOptions()).rank_keys)
    if not np.isfinite(choosing.best_cost).all() or choosing.best_cost[0] > 0:
        return None
    (gains,), (offsets,) = static(choosing.best[None])
    gains = np.where(np.abs(gains) * sizes > _NEGLIGIBLE * inputs[:, None], gains, 0.0)
    return form.linear_candidate(gains, np.where(np.abs(offsets) > _NEGLIGIBLE * inputs, offsets, 0.0), survey)


def embedded(task: PlantTask, form: Form, controller: Controller) -> np.ndarray | None:
    """The candidate for a controller that is a weighted sum of the form's features, if the form can be one."""
    design, interface = controller.design, form.interface
    if design.memory or not design.step.is_linear_in(0) or design.interface != interface:
        return None
    results = on_arrays(design.step, np.eye(len(interface.features) + 1)[:, :-1], np.empty(0))
    return form.linear_candidate((results[:-1] - results[-1]).T, results[-1], task.survey)


def imitating(task: PlantTask, form: FixedForm, controller: Controller) -> np.ndarray:
    """The candidate whose commands are nearest to a controller's, on what that one reads in its own closed loop."""
    space = Space(form.space(task.survey))
    if space.size > MOST_FITTED:
        raise InputError(
            f"A family of {space.size:,} genes is too large to fit to a start; the limit is {MOST_FITTED}."
        )
    wired, batch = installed(task.stated, controller)
    scenarios = sets.seeded(wired, _EPISODES)
    run = run_episodes(
        wired, batch, scenarios, Options("float64"), horizon=min(wired.steps, _MOST_STEPS), record_every=1
    )
    seen = [by_channel(wired, run.records[0])[kind].swapaxes(0, 1) for kind in ("y", "r")]  # steps × episodes × signals
    is_known = np.isfinite(seen[0]).all(axis=2, keepdims=True)
    seen = [np.nan_to_num(signals, posinf=0, neginf=0) for signals in seen]
    low, high = np.transpose([entry.bounds for entry in form.interface.inputs])

    def commands(controllers: Controllers) -> np.ndarray:
        features = on_arrays(controllers.interface.featurize, *seen)
        controllers.start(features[0])
        return np.stack([controllers.step(each) for each in features], axis=1)

    wanted = commands(Controllers(batch, wired.interface, len(scenarios))).clip(low, high)

    def errors(points: np.ndarray) -> np.ndarray:
        """Beyond a limit at which the controller is too, a command is as good as on it."""
        found = commands(Controllers(pack(form, space.decode(points), len(scenarios)), form.interface, len(scenarios)))
        found = found.clip(np.where(wanted <= low, low, -np.inf), np.where(wanted >= high, high, np.inf))
        return (
            np.nan_to_num((found - wanted) / task.survey.input_sizes * is_known, nan=1e9)
            .clip(-1e9, 1e9)
            .reshape(len(points), -1)
        )

    point = space.encode(space.guess())
    with np.errstate(all="ignore"):
        for _ in range(_ITERATIONS):  # Levenberg-Marquardt
            here, *beside = errors(point + _NUDGE * np.eye(space.size + 1, space.size, -1))
            jacobian = (np.array(beside) - here) / _NUDGE
            curvature = jacobian @ jacobian.T
            damped = curvature + _DAMPINGS[:, None, None] * (np.trace(curvature) + 1e-30) * np.eye(space.size)
            tried = point - np.linalg.solve(damped, (jacobian @ here)[:, None])[..., 0]
            sums = (errors(tried) ** 2).sum(axis=1)
            if not sums.min() < 0.999 * (here @ here):
                break
            point = tried[sums.argmin()]
    return space.decode(point)
