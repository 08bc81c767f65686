import numpy as np
import pytest

from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.tracer import trace


def test_rows_are_outputs():
    graph = trace(lambda x, u: [x[0] * x[1], x[2] * u[0]], 3, 1)
    assert jacobian(graph, 0)([2.0, 3.0, 4.0], [5.0]) == [3, 2, 0, 0, 0, 5]
    assert jacobian(graph, 1)([2.0, 3.0, 4.0], [5.0]) == [0, 4]


def test_empty_argument():
    assert jacobian(trace(lambda x, u: x, 1, 0), 1)([1.0], []) == []


def test_untaken_side_does_no_harm():
    graph = trace(lambda x: [np.sqrt(x[0] * x[1]) * x[2] if x[0] > 0 else 2 * x[1]], 3)
    assert jacobian(graph, 0)([-1.0, 1.0, 1.0]) == [0, 2, 0]


def test_the_slope_of_a_negative_size_with_a_copied_sign():
    assert jacobian(trace(lambda x: [np.copysign(*x)], 2), 0)([-2.0, 1.0]) == [-1, 0]


def test_a_rounding_survives_tracing_and_passes_the_slope_through():
    graph = trace(lambda x: [OPERATIONS["float32"].numpy(3 * x[0])], 1)
    assert graph([0.1]) == [float(np.float32(0.3))]
    assert jacobian(graph, 0)([0.1]) == [3]


@pytest.mark.parametrize("name", [name for name in OPERATIONS if name not in ("inf", "float32")])
def test_against_finite_differences(name):
    operation = OPERATIONS[name]
    graph = trace(lambda x: [operation.numpy(*x)], operation.arity)
    point = np.array([0.7, 0.3, 0.8][: operation.arity]) + (name == "acosh")
    expected = [(graph(point + h)[0] - graph(point - h)[0]) / 2e-6 for h in 1e-6 * np.eye(len(point))]
    np.testing.assert_allclose(np.array(jacobian(graph, 0)(point), float), expected, atol=1e-7)
