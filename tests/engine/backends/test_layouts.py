import numpy as np

import evocontrol as ec
from evocontrol.engine.backends import cpu

LAW = ec.Law(lambda f, g, m: [-g.k * f.x], genes={"k": (0, 1)})


def layouts_of(monkeypatch, *shapes):
    """The kernels that run these jobs of candidates × scenarios, one after another, on a new problem."""
    plant = ec.Plant(lambda t, x, u, p: [u.u + np.sin(x.x)], states={"x": ec.Normal()}, inputs=["u"])
    problem, found, compiled = ec.Problem(plant, dt=0.01, duration=10, minimize=ec.IAE("x")), [], cpu.compiled
    monkeypatch.setattr(cpu, "compiled", lambda *key: found.append(key[-1]) or compiled(*key))
    costs = {ec.evaluate(problem, LAW, np.full((count, 1), 2.0), each).cost[0, 0] for count, each in shapes}
    assert len(costs) == 1
    return found


def test_a_small_job_is_compiled_in_haste_until_it_has_come_often_enough(monkeypatch):
    first, *_, last = found = layouts_of(monkeypatch, *[(1, 64)] * 30)
    assert first.unoptimised
    assert not last.unoptimised
    assert last.lanes > first.lanes
    assert len(set(found)) <= 3


def test_a_search_compiles_once(monkeypatch):
    (layout,) = set(layouts_of(monkeypatch, (32, 8), (32, 8), (2, 1), (1, 100), (32, 8)))
    assert not layout.unoptimised
