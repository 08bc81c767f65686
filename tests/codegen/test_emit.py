import re
from fractions import Fraction

import numpy as np
import pytest
from mapping import Mapped

from evocontrol.codegen.emit import apply, emit, real, truth
from evocontrol.codegen.ir import Array, Code
from evocontrol.codegen.jit import Compiled, address_of
from evocontrol.codegen.sums import dense_rows
from evocontrol.trace.graph import Graph
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.tracer import trace

ARITHMETIC = ["add", "sub", "mul", "mul", "neg", "div"]


def expression(size, *operations, constants=(), outputs=None):
    """A graph of one argument; by default its last value is the output."""
    steps = tuple((name, tuple(operands)) for name, *operands in operations)
    return Graph((size,), constants, steps, outputs or (size + len(constants) + len(steps) - 1,))


def random_graph(rng, length=40):
    """Four inputs and two constants. Some results stay hidden, so that they can be fused or dropped."""
    operations = []
    for known in range(6, 6 + length):
        name = str(rng.choice(ARITHMETIC if rng.random() < 0.6 else list(OPERATIONS)))
        reach = range(known) if rng.random() < 0.5 else range(known - 4, known)
        operations.append((name, *map(int, rng.choice(reach, OPERATIONS[name].arity))))
    outputs = tuple(map(int, rng.choice(6 + length, 12)))
    return expression(4, *operations, constants=(2.0, float(rng.normal())), outputs=outputs)


def wide_inputs(code, count):
    array = Array(code.parameter("ptr"), code.real, wide=True)
    return [array[index] for index in range(count)]


def opcodes(graph, kind="float"):
    code = Code(kind, 8)
    emit(code, graph, wide_inputs(code, graph.arguments[0]))
    return re.findall(r"= (?:call .* @llvm\.)?(fma|fadd|fsub|fmul|fdiv|fcmp|select)\b", code.module("f"))


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(25))
def test_random_graphs_agree_with_numpy(seed, precision):
    rng = np.random.default_rng(seed)
    graph, eps = random_graph(rng), float(np.finfo(precision).eps)
    rows = rng.normal(size=(100, 4)).astype(precision).astype(float)

    def evaluate(noise):
        def disturbed(name, *operands):
            value = OPERATIONS[name].numpy(*operands)
            exact = name in ("lt", "le", "eq", "ne", "and", "or", "not", "sign", "floor", "ceil")
            return value if exact else value * (1 + noise * rng.normal(size=len(rows)))

        outputs = graph.walk([rows.T], float, disturbed)
        return np.column_stack([np.broadcast_to(output, len(rows)) for output in outputs])

    # Rounding each step at random shows how much of a difference the expression's conditioning explains.
    with np.errstate(all="ignore"):
        expected = evaluate(0)
        spread = np.max([abs(evaluate(4 * eps) - expected) for _ in range(12)], axis=0)
        settled = (spread < 1e-3 * (1 + abs(expected))) & (abs(expected) < 1e30)
        error = abs(Mapped(graph, precision)(rows) - expected)
        assert (error <= 10 * spread + 10 * eps * (1 + abs(expected)))[settled].all()
    assert settled.mean() > 0.15


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(6))
def test_shared_and_wide_values_give_the_same_bits(seed, precision):
    rng = np.random.default_rng(seed)
    graph, row = random_graph(rng, 80), rng.normal(size=4).astype(precision)
    expected = Mapped(graph, precision, lanes=1)(row[None])[0]
    for lanes, wide in ((8, [0, 0, 0, 0]), (8, [1, 0, 1, 0]), (32, [0, 1, 1, 1])):
        code = Code({"float32": "float", "float64": "double"}[precision], lanes)
        source, target = (
            Array(code.parameter("ptr"), code.real),
            Array(code.parameter("ptr"), code.real, True),
        )
        inputs = [source[n].widen() if is_wide else source[n] for n, is_wide in enumerate(wide)]
        for column, value in enumerate(emit(code, graph, inputs)):
            target[column] = real(value)
        result = np.empty((len(graph.outputs), lanes), precision)
        Compiled(code, 2)(address_of(row), address_of(result))
        np.testing.assert_array_equal(result.T, np.tile(expected, (lanes, 1)))


@pytest.mark.parametrize(
    ("operations", "signs"),
    [
        ([("mul", 0, 1), ("add", 3, 2)], (1, 1)),
        ([("mul", 0, 1), ("sub", 3, 2)], (1, -1)),
        ([("mul", 0, 1), ("sub", 2, 3)], (-1, 1)),
        ([("mul", 0, 1), ("neg", 3), ("add", 2, 4)], (-1, 1)),
        ([("mul", 0, 1), ("neg", 3), ("neg", 4), ("sub", 5, 2)], (1, -1)),
    ],
)
def test_a_product_in_a_sum_is_rounded_once(operations, signs):
    rows = np.random.default_rng(0).normal(size=(50, 3))
    exact = [float(signs[0] * Fraction(a) * Fraction(b) + signs[1] * Fraction(c)) for a, b, c in rows]
    assert list(Mapped(expression(3, *operations))(rows)[:, 0]) == exact


def test_a_product_is_fused_only_if_nothing_else_reads_it():
    twice_summed = (("mul", 0, 1), ("add", 3, 2), ("sub", 3, 2))
    assert opcodes(expression(3, *twice_summed, outputs=(4, 5))) == ["fma", "fma"]
    assert opcodes(expression(3, *twice_summed, outputs=(3, 4))) == ["fmul", "fadd"]
    assert opcodes(expression(3, *twice_summed, ("abs", 3), outputs=(4,))) == ["fma"]
    assert opcodes(expression(4, ("mul", 0, 1), ("mul", 2, 3), ("sub", 4, 5))) == ["fmul", "fma"]


def test_a_product_minus_itself_is_zero():
    rows = np.random.default_rng(0).normal(size=(50, 2))
    assert not Mapped(expression(2, ("mul", 0, 1), ("sub", 2, 2)))(rows).any()


def test_only_float_divisions_become_multiplications():
    by_constant = expression(2, ("div", 0, 2), ("add", 3, 1), constants=(3.0,))
    by_one_value = expression(3, ("div", 0, 2), ("div", 1, 2), outputs=(3, 4))
    assert opcodes(by_constant) == ["fdiv", "fma"]
    assert opcodes(by_one_value) == ["fdiv", "fmul", "fmul"]
    assert opcodes(by_constant, "double") == ["fdiv", "fadd"]
    assert opcodes(by_one_value, "double") == ["fdiv", "fdiv"]


def test_a_quotient_under_floor_is_exact():
    assert np.float32(41) * (1 / np.float32(41)) < 1
    graph = expression(1, ("div", 0, 1), ("floor", 2), constants=(41.0,))
    counts = np.arange(-100.0, 100)[:, None]
    np.testing.assert_array_equal(Mapped(graph, "float32")(41 * counts), counts)


@pytest.mark.parametrize("name", ["min", "max"])
@pytest.mark.parametrize("operands", [(0, 1), (1, 0)])
def test_a_constant_limit_is_one_comparison_and_passes_nan(name, operands):
    graph, x = expression(1, (name, *operands), constants=(1.0,)), np.array([[0], [2], [np.nan]])
    assert opcodes(graph) == ["fcmp", "select"]
    np.testing.assert_array_equal(Mapped(graph)(x), OPERATIONS[name].numpy(x, 1))


def test_a_dense_matrix_is_a_loop():
    rng = np.random.default_rng(0)
    matrix, x = rng.normal(size=(19, 21)), rng.normal(size=(9, 21))
    matrix[3, 4], matrix[7, 0] = 0, 1  # these two rows are left written out
    graph = trace(lambda x: np.tanh(matrix @ np.sin(x)), 21)
    assert [len(rows.numbers) for rows in dense_rows(graph, 200)] == [17]
    np.testing.assert_allclose(Mapped(graph)(x), np.tanh(np.sin(x) @ matrix.T), atol=1e-5)


def test_sine_and_cosine_share_their_reduction():
    both = opcodes(expression(1, ("sin", 0), ("cos", 0), outputs=(1, 2)))
    assert len(both) <= len(opcodes(expression(1, ("sin", 0)))) + 4


def test_conditions_stay_conditions_and_constants_stay_literals():
    code = Code("float", 8)
    a, b = wide_inputs(code, 2)
    graph = expression(2, ("lt", 0, 2), ("and", 3, 1), ("add", 4, 0), constants=(2.0,), outputs=(2, 4, 5))
    two, both, total = emit(code, graph, [a, b > 0])
    assert (two.number, two.wide, both.kind, total.kind) == (2, False, "i1", "float")
    assert truth(both) is both and real(both).kind == "float"
    assert apply(code, "where", two, a, b) is a
    assert apply(code, "inf").number == np.inf


def test_arguments_of_the_wrong_size_are_refused():
    code = Code("float", 8)
    with pytest.raises(ValueError, match=r"sizes \(2,\), got \(3,\)"):
        emit(code, expression(2, ("add", 0, 1)), wide_inputs(code, 3))
