"""The few directions in a large law's genes along which its margins change.

Margins depend on the genes only through the law's response near its rest. So their gradients lie in the span of the
gradients of that response, which the reverse kernel gives for a plant that does nothing but feed the law a small step.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from evocontrol.controllers.family import Form
from evocontrol.engine.blocks.packing import by_genes, pack
from evocontrol.engine.dispatch import Options, run_backwards
from evocontrol.linear.assembly import distinct
from evocontrol.linear.equations import on_arrays
from evocontrol.linear.law import Laws
from evocontrol.linear.settling import Settled
from evocontrol.linear.source import required_target
from evocontrol.model import scenarios as sets
from evocontrol.model.metrics import Integral
from evocontrol.model.plant import Plant
from evocontrol.model.problem import Problem
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem

_MOST_PROBES = 64  # responses of the law whose gradients are taken
_SETTLING = _LONGEST_RESPONSE = 24  # steps before and after the features jump
_JUMP = 1e-3  # of each feature's size


@lru_cache(maxsize=8)
def _probe_problem(features: int, inputs: int) -> TracedProblem:
    """Its states are the law's features. The cost is a weighted sum of the commands from the jump until `until`."""

    def jumping(t: Any, x: Any, u: Any, p: Any) -> list[Any]:
        return [x[n] + (t == _SETTLING - 1) * p[f"jump{n}"] for n in range(features)]

    def response(s: Any) -> Any:
        return (s.t > _SETTLING) * (s.t <= s.p.until) * sum(s.u[n] * s.p[f"weight{n}"] for n in range(inputs))

    params = ["until", *(f"jump{n}" for n in range(features)), *(f"weight{n}" for n in range(inputs))]
    plant = Plant(
        jumping,
        discrete=True,
        states=[f"feature{n}" for n in range(features)],
        inputs=[f"command{n}" for n in range(inputs)],
        params=dict.fromkeys(params, 0.0),
    )
    return Problem(plant, dt=1, duration=_SETTLING + _LONGEST_RESPONSE, minimize=Integral(response)).traced


def features_at_rest(problem: TracedProblem, form: Form, candidate: np.ndarray, scenario: Scenarios) -> np.ndarray:
    aim = required_target(problem)
    plants = distinct(aim, scenario, (problem.steps - 1,))[0]
    rest, plant = Settled(Laws.of_candidates(form, candidate), aim, plants.linear, plants.quantities), plants.linear
    return on_arrays(form.interface.featurize, rest.given[:, : plant.readings.shape[1]], plant.setpoints)[0]


def response_gradients(
    form: Form, candidate: np.ndarray, features: np.ndarray, sizes: np.ndarray, rng: np.random.Generator, lanes: int
) -> np.ndarray:
    """Probes × genes, for jumps from these `features` in random directions."""
    inputs, batch = len(form.interface.inputs), pack(form, candidate[None], lanes)
    count = _MOST_PROBES if batch.block.memory_size else min((len(features) + 1) * inputs, _MOST_PROBES)
    values = {f"feature{n}": value for n, value in enumerate(features)}
    values |= {f"jump{n}": _JUMP * size * rng.standard_normal(count) for n, size in enumerate(sizes)}
    values |= {f"weight{n}": rng.standard_normal(count) for n in range(inputs)}
    values["until"] = _SETTLING + np.geomspace(1, _LONGEST_RESPONSE, count).round()
    probing = _probe_problem(len(features), inputs)
    scenarios, options = sets.draw(probing, count, rng).fixing(values), Options("float32", threads=1, lanes=lanes)
    found = run_backwards(probing, batch, scenarios, options, np.ones((1, 1, 1)))
    return by_genes(form, candidate[None], lanes, found.by_row)[0]
