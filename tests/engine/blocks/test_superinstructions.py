import numpy as np

import evocontrol as ec
from evocontrol.engine.blocks.finished import packed
from evocontrol.export.arithmetic import FLOAT, as_exported
from evocontrol.trace.table import Table


def test_merged_instructions_give_what_the_graph_gives_bit_for_bit():
    table, weights = Table.of([0.3, -1.5, 0.7]), np.random.default_rng(0).uniform(0.1, 1, 90)

    def law(f, g, m):
        total, shared = m.sum, f.x * weights[0]
        for weight in weights:  # chains of one pattern, a value with many uses, conditions and a table
            total = 0.9 * total + weight * np.where(f.x > weight - 0.5, shared, table(np.floor(f.x + 2 * weight)))
        return [0.05 * total], [total]

    plant = ec.Plant(lambda t, x, u, p: [np.cos(t) - x.x + u.u], states=["x"], inputs=["u"])
    problem = ec.Problem(plant, dt=0.1, duration=10)
    controller = as_exported(ec.make_controller(problem, ec.Law(law, memory={"sum": 0}), {}), FLOAT)
    block = packed(controller).block
    assert block.instructions < block.operations / 4

    run = ec.simulate(problem, controller)
    assert [controller.step({"x": x})["u"] for x in run.y.x[:-1]] == list(run.u.u[1:])
    assert np.ptp(run.u.u) > 0.1
