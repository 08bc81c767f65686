"""Models as people write them, each compared with the same function on NumPy's own floats."""

import functools
import math
import subprocess
import sys
from dataclasses import dataclass
from math import cos, hypot

import numpy as np
import pytest
import scipy.linalg
from numpy import array, zeros

from evocontrol.trace.named import Named
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.tracer import call, trace

A = np.array([[0.0, 1.0, 0.0], [-2.0, -0.5, 1.0], [0.3, 0.0, -4.0]])
POINTS = [
    *np.random.default_rng(0).normal(0, 2, (30, 3)),
    np.array([0.0, 1.0, -2.5]),
    np.array([1.5, 0.0, 0.5]),
]


def graph_of(model, size=3, points=POINTS):
    def flat(values):
        return np.ravel(np.array(call(model, Named("state", map("x{}".format, range(size)), values)), object))

    return trace(flat, size, check=[(point,) for point in points[-6:]])


def assert_agrees(model, points=POINTS):
    graph = graph_of(model, len(points[0]), points)
    for point in points:
        with np.errstate(all="ignore"):
            expected = np.ravel(np.array(model(point.copy()), float))
        np.testing.assert_allclose(np.array(graph(point), float), expected, rtol=1e-9, atol=1e-12)
    return graph


def names(graph):
    return [name for name, _ in graph.operations]


def filled(x):
    dx = np.zeros(3)
    dx[0] = x[1]
    dx[1:] = math.sin(x[0]), 2.0
    dx += x
    dx[dx < 0] = 0
    matrix = np.eye(3)
    np.fill_diagonal(matrix, 2.0)
    np.ravel(matrix)[5] = x[0]
    matrix[0, 1] = x[2]
    return matrix @ dx


def filled_like(x):
    dx = np.zeros_like(x)
    dx[0] = 1 if x[0] > 0 else x[1]
    other = zeros(3)
    other[2] = x[0]
    return dx + np.sin(other)


def writes_through_views(x):
    grid, row = np.zeros((2, 2)), np.ones(4)
    np.flip(grid)[0, 0] = 3
    np.squeeze(grid)[0, 1] = x[0]
    np.cumsum(row, out=row)
    np.split(row, 2)[1][0] = x[1]
    np.clip(row, 0, 3, out=row)
    return [*grid.ravel(), *row]


def imports_inside(x):
    import math
    from math import exp

    return math.tanh(x[0]) + exp(x[1])


def friction(v):
    if v > 0.5:
        return math.sqrt(v)
    elif v < -0.5:
        return -1
    return 0.0


def exhaustive_without_else(x):
    if x[0] > 1:
        gain = 1.0
    if 0 < x[0] <= 1:
        gain = 2.0
    if x[0] <= 0:
        gain = 3.0
    if x[1] < x[2]:
        return gain
    elif x[1] >= x[2]:
        return -gain


def picks_an_index(x):
    mode = "up" if x[0] > 0 else "down"
    return x[{"up": 1, "down": 2}[mode]]


def newton(x):
    root = 1.0 + abs(x[0])
    for _ in range(20):
        step = (root * root - 1 - abs(x[0])) / (2 * root)
        if abs(step) < 1e-3:
            break
        root -= step
    return root


@dataclass(frozen=True)
class Arm:
    length: float

    def height(self, angle):
        return self.length * math.cos(angle)

    def __call__(self, x):
        return [self.height(x[0]), max(x[1], 0)]


ARM = Arm(2.0)
MODELS = [
    filled, filled_like, imports_inside, exhaustive_without_else, picks_an_index, newton, ARM, ARM.__call__,
    functools.partial(lambda gain, x: gain * math.sin(x[0]), 3.0),
    writes_through_views, lambda x: ARM.height(x[1]),
    lambda x: [friction(x[0]), friction(x[1]) * friction(x[0])],
    lambda x: [cos(x[0]), hypot(*x), math.atan2(x[0], x[1]), math.log(9 + x[0], 3), math.fsum(x)],
    lambda x: [math.floor(x[0]), math.ceil(x[1]), math.trunc(x[2]), round(x[2]), round(x[0], 1)],
    lambda x: [math.prod(x), math.fsum(v for v in x), (x[0] > 0).astype(float), np.nan_to_num(np.log(x[0]))],
    lambda x: [min(x), max(x[0], 1, x[1]), max(x, key=abs), sorted(x)[1], sum(x), abs(x[0])],
    lambda x: [x[0] > 0 and x[1] < 1, x[0] > 0 or not x[1] < 1, -1 < x[2] < 1, any(v > 1 for v in x)],
    lambda x: [(x[0] > 0) & (x[1] > 0), (x[0] > 0) | ~(x[1] > 0), (x[0] > 0) ^ (x[2] > 0), x[0] != 0],
    lambda x: [np.logical_not(np.logical_not(x[0])), np.logical_xor(x[0], 0), np.logical_and(x[1], 1)],
    lambda x: [x[0] % 1.5, x[1] % -2, x[2] // 0.7, 5 % (9 + x[0]), *divmod(x[0], 2), np.fmod(x[0], 1.3)],
    lambda x: [x[0] ** 3, (9 + x[1]) ** -2, (9 + x[0]) ** 0.5, (9 + x[0]) ** -0.5, 2 ** x[2], x[0] ** 0],
    lambda x: [x[0] ** 21, (9 + x[0]) ** 1.3, (9 + x[0]) ** x[1], pow(x[0], 2), np.float64(2) ** x[0]],
    lambda x: np.where(x[0] > 0, np.sqrt(x[0]), np.log(1 - x[0])),
    lambda x: [*np.where(x > 0, x, -2 * x), *np.where(np.array([x[0], 1.0]) > 0.5, 1, [x[1], 3])],
    lambda x: [np.clip(x[0], -1, 1), np.clip(x[0], None, 0), np.clip(0.5, x[0], 9), x[1].clip(0, np.inf)],
    lambda x: [*np.clip(x, -1, [0, 1, 2]), *np.clip([x[0], 5.0], -1, 1), *np.array(x).clip(min=0)],
    lambda x: [np.interp(x[0], [-1, 0, 2], [3, 1, 5]), *np.interp(x, [0, 1], [1, 2], left=-1, right=7)],
    lambda x: [np.interp(x[0], [0, 0, 1], [1, 2, 3])],
    lambda x: [np.interp(x[0], [1], [2]), np.interp(0.3, [0, 1], x[:2])],
    lambda x: np.interp(x[0], [0.5, 3, 1], [1, 2, 5], period=2),
    lambda x: [f(x[2]) for f in (np.round, np.rint, np.trunc, np.square, np.cbrt, np.sinc, np.deg2rad)],
    lambda x: [f(9 + x[0]) for f in (np.log10, np.log2, np.reciprocal, np.degrees, np.fabs, np.signbit)],
    lambda x: [np.exp2(x[0]), x[0].real, math.isclose(x[0], 1, abs_tol=1), np.log(x[0]) != np.log(x[0])],
    lambda x: [f(x[0], x[1]) for f in (np.hypot, np.heaviside, np.fmin, np.fmax, np.logaddexp, np.isclose)],
    lambda x: [f(np.sqrt(x[0])) for f in (np.isnan, np.isfinite, np.isinf)],
    lambda x: [np.fmin(np.sqrt(x[0]), x[1]), np.fmax(x[1], np.sqrt(x[0])), np.fmax(1.0, np.sqrt(x[0]))],
    lambda x: [np.minimum(np.sqrt(x[0]), 1), np.maximum(1, np.sqrt(x[0])), np.clip(np.sqrt(x[0]), 0, 1)],
    lambda x: [np.polyval([1, -2, 3], x[0]), np.polyval(x, 2.0), np.sinc(x[0]), *np.round(x, 1)],
    lambda x: np.select([x[0] < -1, x[0] < 1], [x[1], 2.0], default=x[2]),
    lambda x: [f(x) for f in (np.sum, np.prod, np.mean, np.min, np.max, np.linalg.norm, np.argmax, np.var)],
    lambda x: [f([x[0], 2, x[1]]) for f in (np.sum, np.prod, np.mean, np.min, np.max, np.linalg.norm)],
    lambda x: [x.sum(), x.mean(), x.max(), (x * 2).min(), np.any(x > 1), np.all(x > -1), (x > 0).sum()],
    lambda x: [np.dot(x, x), x @ x, *np.cross(x, [1, 2, 3]), *np.cumsum(x), *np.diff(x), *np.sort(x)],
    lambda x: [*(A @ x), *(x @ A), *A.dot(x), x.T @ A @ x, *(A @ [x[0], 1, x[1]]), *np.dot(A, x)],
    lambda x: [*np.outer(x, x).mean(axis=0), *np.max(A * x, axis=1), np.trace(np.diag(x))],
    lambda x: np.concatenate([x[1:], [x[0]], np.hstack([x[0], 1.0]), np.append(x, 2), np.atleast_1d(x[0])]),
    lambda x: [*np.tanh(np.array([x[0], 1.0, 2])), *np.maximum([x[0], -1], 0), *np.sign(array([x[0], -3]))],
    lambda x: [*np.array([x[0], 1], dtype=float), *np.asarray(x, float), *np.array(x).astype(float)],
    lambda x: [*(x[0] * A[1]), *(A[1] / (9 + x[0])), *(1 - x), *(x**2), *abs(-x), *(A[0] < x[0])],
    lambda x: np.linalg.solve([[x[0], 1, 0], [2, x[1], 1], [1, 0, 9 + x[2]]], [1, x[0], 2]),
    lambda x: [*np.linalg.solve(A, x), *np.linalg.solve(np.array([[0, 9 + x[0]], [2, x[1]]]), np.ones(2))],
    lambda x: np.linalg.inv(np.array([[x[0], 1.0], [-3.0, x[0]]])),
    lambda x: [np.linalg.det(A + np.diag(x)), np.linalg.det([[0, x[0]], [0, x[1]]])],
    lambda x: [np.linalg.norm(x, order) for order in (1, 2, 3, np.inf)] + [np.linalg.norm(A * x)],
    lambda x: scipy.linalg.expm(np.array([[0.0, 0.1], [-0.1, 0.0]])) @ x[:2] * math.sin(x[2]),
    lambda x: np.random.default_rng(1).normal(size=3) @ x,
    lambda x: [np.isclose(x[0], np.inf), math.isclose(1 / np.abs(x[0]), 1), np.isclose(1 / np.abs(x[0]), np.inf)],
    lambda x: (x[0] * A.view(np.matrix)) ** 2 * A.view(np.matrix),
    lambda x: np.poly1d([1, 2, 3])(x[0]),
]  # fmt: skip


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("model", MODELS)
def test_model_agrees_with_numpy(model):
    assert_agrees(model)


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_traces_to_itself(name):
    operation = OPERATIONS[name]
    graph = trace(lambda x: [operation.numpy(*x)], operation.arity)
    assert names(graph) == [name]
    assert trace(graph, operation.arity) == graph


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (lambda x: x[1] if x[0] > 0 else x[2], ["lt", "where"]),
        (lambda x: 0 if x[0] > 0 else x[2], ["lt", "where"]),
        (lambda x: np.where(~(x[0] > 0), x[1], x[2]), ["lt", "where"]),
        (lambda x: np.exp(np.sin(x[1] if x[0] > 0 else x[2])), ["lt", "where", "sin", "exp"]),
        (lambda x: x[0] ** 4, ["mul", "mul"]),
        (lambda x: x[0] ** 0.5, ["sqrt"]),
        (lambda x: np.eye(3) @ x, []),
        (lambda x: np.sin(x[0]) + np.sin(x[0]) * x[1], ["sin", "mul", "add"]),
    ],
)
def test_graph_is_no_larger_than_needed(model, expected):
    assert names(graph_of(model)) == expected


def cascade(h):
    flows = []
    dh = np.zeros(len(h))
    total = 0
    for i, level in enumerate(h):
        if level > 0:
            speed = math.sqrt(level)
            flows.append(speed)
            total += 1
        elif level < -1 and total > 1:
            flows.append(-0.1)
            dh[i] = 1.0
        else:
            flows.append(0.0)
        dh[i] += friction(level + total) - flows[-1] + (1 if level > 0.3 else -1)
    return [*dh, total]


def test_many_independent_conditions_cost_no_more_than_their_sum():
    points = np.random.default_rng(1).normal(size=(10, 24))
    assert len(assert_agrees(cascade, points).operations) < 24 * 30
    assert_agrees(lambda h: [max(min(v, 1), -1) for v in h], points)


def swaps_containers(x):
    a, b = [1.0], [2.0]
    for v in x:
        if v > 0:
            a[0] += v
            a, b = b, a
    return a + b


def counts_then_indexes(x):
    count = 0
    for v in x:
        if v > 0:
            count += 1
    return [1, 4, 9, 16, 25, 36][count]


def consumes_an_iterator(x):
    gains, total = iter(range(1, 9)), 0
    for v in x:
        if v > 0:
            total += next(gains) * v
    return total


def changes_through_a_helper(x):
    state = {"sum": 0.0}

    def add(v):
        state["sum"] += v

    for v in x:
        if v > 0:
            add(v)
    return state["sum"]


@pytest.mark.parametrize(
    "model", [swaps_containers, counts_then_indexes, consumes_an_iterator, changes_through_a_helper]
)
def test_side_effects_in_branches(model):
    assert_agrees(model, np.random.default_rng(2).normal(size=(20, 5)))


def test_results_keep_their_form():
    def law(x):
        return (np.array([x, 1.0]), {"a": 2}) if x > 0 else ([0, x], {"a": x})

    def flat(x):
        inputs, memory = call(law, x[0])
        assert type(inputs) is list
        return [*inputs, memory["a"]]

    assert trace(flat, 1)([-3.0]) == [0, -3, -3]
    assert call(law, 4.0) == ([4, 1], {"a": 2})


@pytest.mark.parametrize("value", [-1.0, 2.0])
def test_comparisons_of_plain_numbers_act_like_those_of_signals(value):
    def model(v):
        return [~(v < 0), (v > 0) - (v < 0), ~(np.sin(v) > 0), ~((v > 0) & (2 * v > 1)), (v > 0) + (v > 1)]

    expected = [0, -1, 1, 1, 0] if value < 0 else [1, 1, 0, 0, 2]
    assert call(model, value) == expected
    assert trace(lambda x: call(model, x[0]), 1, check=[([value],)])([value]) == expected
    assert trace(lambda: call(model, value))() == expected


def test_check_allows_for_rounding_and_skips_points_outside_the_domain():
    def model(x):
        return [1e12 * x[0] ** 3 - 1e12 * 1.1**3, x[1] % 0.1, math.sqrt(x[1])]

    graph = trace(lambda x: call(model, x), 2, check=[([1.1, 1.0],), ([0, -1.0],)])
    assert graph([1.1, 4.0])[2] == 2


@pytest.mark.parametrize(("log", "base"), [(np.log10, 10.0), (np.log2, 2.0)])
def test_whole_logarithms_stay_whole(log, base):
    def model(v):
        return [np.floor(log(v)), math.ceil(log(v)), np.floor(log(v) / 3), np.trunc(-log(v))]

    graph = trace(lambda x: call(model, x[0]), 1)
    for value in np.outer(base ** np.arange(-20, 40), [1, 1.001, 0.999]).flat:
        assert graph([value]) == model(value)


def test_nothing_of_the_users_is_patched():
    graph_of(filled)
    assert filled.__globals__["np"] is np
    assert filled(np.ones(3)).dtype == float


def test_graphs_run_without_casadi():
    code = "import sys, evocontrol.trace.tracer; assert 'casadi' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
