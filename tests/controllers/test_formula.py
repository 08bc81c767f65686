import ast
import itertools

import msgspec
import numpy as np
import pytest
from random_formulas import printed_value, random_expression

import evocontrol as ec
from evocontrol.controllers.formula.expression import OPERATORS, nodes, size, value_of
from evocontrol.controllers.formula.printing import latex, text
from evocontrol.controllers.formula.simplify import simplified
from evocontrol.problems import arm

FACES = arm.problem().traced.interface
POINTS = dict(zip("xy", np.random.default_rng(0).uniform(-2, 2, (2, 40)), strict=True))
ARITHMETIC = ("add", "sub", "mul", "div", "neg")


def parsed(source):
    def read(node):
        if isinstance(node, ast.Call):
            return node.func.id, *map(read, node.args)
        if isinstance(node, ast.BinOp):
            return type(node.op).__name__.lower()[:3], read(node.left), read(node.right)
        if isinstance(node, ast.UnaryOp):
            return -read(node.operand) if isinstance(node.operand, ast.Constant) else ("neg", read(node.operand))
        return node.id if isinstance(node, ast.Name) else float(node.value)

    return read(ast.parse(source, mode="eval").body)


def controller(*sources, **settings):
    form = ec.Formula(memory=len(sources) - 1, **settings).bind(FACES)
    return form.controller(form.grammar.encoded([parsed(source) for source in sources]))


def expressions(count, operators=tuple(OPERATORS)):
    rng = np.random.default_rng(1)
    return [random_expression(rng, ["x", "y"], int(rng.integers(1, 25)), operators) for _ in range(count)]


def mostly_equal(found, expected):
    """A guard, or a jump such as sign's, may part them at a few points."""
    return np.isclose(found, expected, rtol=1e-7, atol=1e-7).mean() > 0.9


def is_singular(expression):
    """Whether it divides by zero, or takes the sign or root of what rounding leaves of one, at most points."""
    sensitive = [node for node in nodes(expression) if isinstance(node, tuple)]
    operands = [node[-1] if node[0] == "div" else node[1] for node in sensitive if node[0] in ("div", "sign", "spow")]
    return any(np.mean(np.abs(value_of(operand, POINTS)) < 1e-6) > 0.05 for operand in operands)


def test_the_text_is_the_formula_to_the_last_bit():
    for expression in expressions(300, ARITHMETIC):
        if not is_singular(expression):
            assert np.array_equal(printed_value(text(expression), POINTS), value_of(expression, POINTS))
    for expression in expressions(300):
        if not is_singular(expression):
            assert mostly_equal(printed_value(text(expression), POINTS), value_of(expression, POINTS))


@pytest.mark.parametrize("operators", [tuple(OPERATORS), ARITHMETIC, ("add", "mul", "abs", "min", "max", "ssqrt")])
def test_simplifying_keeps_the_value_and_the_operators_and_never_lengthens(operators):
    saved = 0
    for expression in expressions(400, operators):
        shorter = simplified(expression, operators)
        assert size(shorter) <= size(expression)
        assert {node[0] for node in nodes(shorter) if isinstance(node, tuple)} <= set(operators)
        assert is_singular(expression) or mostly_equal(value_of(shorter, POINTS), value_of(expression, POINTS))
        saved += size(expression) - size(shorter)
    assert saved > 800


@pytest.mark.parametrize(
    ("long", "short"),
    [
        ("2*(x*(3*y))", "6*x*y"),
        ("x + x + 0*y", "2*x"),
        ("x - (x - y)", "y"),
        ("-3*x + y", "y - 3*x"),
        ("2*(3*x + 6*y)", "6*x + 12*y"),
        ("1 + 2*(x - 4)", "2*x - 7"),
        ("y - 2*(-3*x - y*y)", "y + 2*(3*x + y*y)"),
        ("x/(-y)/2", "-0.5*x/y"),
        ("x*y/x", "y"),
        ("3*ssqrt(4*x)", "6*ssqrt(x)"),
        ("abs(x)*x", "ssquare(x)"),
        ("spow(ssqrt(x), 2)", "x"),
        ("sign(tanh(5*x))", "sign(x)"),
        ("min(min(x, 3), 2)", "min(x, 2)"),
        ("-2*min(4*x, 1)", "-8*min(x, 0.25)"),
        ("cos(-x) + sin(0)", "cos(x)"),
    ],
)
def test_known_simplifications(long, short):
    assert text(simplified(parsed(long), tuple(OPERATORS))) == short


def test_merged_constants_stay_within_float32():
    shorter = simplified(parsed("1e18*(1e18*(1e18*(x + 1) + 1) + 1)"), tuple(OPERATORS))
    assert max(abs(node) for node in nodes(shorter) if isinstance(node, float)) < np.finfo(np.float32).max


def test_latex():
    assert latex(parsed("2.5e-07*(x1 - abs(cart_speed))/ssqrt(y)*3")) == (
        r"\frac{2.5 \times 10^{-7} \, \left(x_{1} - \left|\mathrm{cart\_speed}\right|\right)}"
        r"{\operatorname{ssqrt}\left(y\right)} \cdot 3"
    )
    assert latex("a$%\\input{b}") == r"\mathrm{a\$\%\backslash input\{b\}}"


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_every_operator_stays_finite(kind):
    edges = [kind(sign * size) for size in (0, 1e-38, 1e-12, 1, 1e12, 1e30) for sign in (1, -1)]
    for name, a, b in itertools.product(OPERATORS, edges, edges):
        operands = ("a", 5.0 if name == "spow" else "b")[: OPERATORS[name].arity]
        assert abs(value_of((name, *operands), {"a": a, "b": b})) <= 2.1e30, (name, a, b)


def test_a_memory_that_runs_away_stays_finite():
    runaway = controller("sin(m1) + 1/V", "m1 + m1 + 1")
    for _ in range(1100):
        runaway.step({"x": 0, "v": 0, "mass": 1}, {"x": 1})
    assert not runaway.fault


def test_memory_is_read_before_it_is_written_and_unused_memory_is_dropped():
    integral = controller("2*m2", "V*V", "m2 + X")
    assert str(integral) == "signal = 2*m1\nnext m1 = m1 + X"
    assert (integral.design.structure["size"], integral.genes) == (6, {"c1": 2})
    assert [integral.step({"x": 0.5, "v": 0, "mass": 1}, {"x": 1})["signal"] for _ in range(3)] == [0, 1, 2]


def test_a_saved_formula_loads_and_can_be_gone_on_from(tmp_path):
    made = controller("spow(X, 0.6) - min(V, 2*m1)", "m1/3 + Cn")
    loaded = ec.load(made.save(tmp_path / "law.json"))
    assert loaded == made
    form = ec.Formula.like(loaded).bind(FACES)
    assert form.controller(form.candidate(loaded)) == made


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"memory=1"),
        ({"memory": 1, "max_size": 5}, "max_size=6"),
        ({"memory": 1, "operators": "+ -"}, "uses tanh"),
        ({"memory": 1, "features": ["X"]}, "variable in the formula 'V'"),
    ],
)
def test_a_start_that_does_not_fit_names_the_setting(settings, message):
    with pytest.raises(ec.InputError, match=message):
        ec.Formula(**settings).bind(FACES).candidate(controller("tanh(V) + m1 ", "-X"))


@pytest.mark.parametrize("listed", [None, [], [["add", "X"]], [["exec", "X"]], [[[]]], [["spow", "X", "V"]], [{}]])
def test_a_damaged_start_is_refused(listed):
    design = msgspec.structs.replace(controller("X").design, structure={"expressions": listed})
    with pytest.raises(ec.InputError, match="damaged"):
        ec.Formula().bind(FACES).candidate(ec.Controller(design))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"operators": ["sqrt"]}, "Did you mean 'ssqrt'"),
        ({"operators": []}, "operators is empty"),
        ({"operators": 3}, "must be a list"),
        ({"memory": -1}, "memory must be at least 0"),
        ({"max_size": 1000}, "max_size must be at most 200"),
        ({"features": ["speed"]}, "Unknown feature 'speed'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ec.InputError, match=message):
        ec.Formula(**settings).bind(FACES)
