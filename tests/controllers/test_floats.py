import copy
import itertools
import math
import pickle

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.controllers.floats import on_floats
from evocontrol.trace.graph import Graph
from evocontrol.trace.operations import OPERATIONS

AWKWARD = [0.0, -0.0, 0.5, -1.0, 3.0, -2.5, 1e-320, 800.0, 1e300, -1e300, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_gives_what_numpy_gives(name):
    arity = OPERATIONS[name].arity
    graph = Graph((arity, 0), (), ((name, tuple(range(arity))),), (arity,))
    function = on_floats(graph)
    for operands in itertools.product(AWKWARD, repeat=arity):
        (value,) = function(operands, [])
        assert type(value) is float
        expected = np.ravel(graph([np.full(2, operand) for operand in operands], []))[0]
        assert value == pytest.approx(expected, rel=1e-15, abs=0, nan_ok=True), operands


def test_a_long_chain_with_negative_constants():
    operations = tuple(("sub", (2 + n, 1)) if n % 2 else ("neg", (2 + n,)) for n in range(5000))
    graph = Graph((0, 1), (-0.25, -3.0), operations, (5002, 5001, 0))
    assert on_floats(graph)([], [7.0]) == graph([], [7.0])


def test_a_controller_that_has_stepped_can_be_copied_and_sent():
    controller = ec.pid_controller(ec.builtin("process").problem, kp=2.0, ki=1.0)
    controller.act([0.0, 1.0])
    twins = copy.deepcopy(controller), pickle.loads(pickle.dumps(controller))
    expected = controller.act([0.2, 1.0])
    assert all(np.array_equal(twin.act([0.2, 1.0]), expected) for twin in twins)
