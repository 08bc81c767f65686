"""`try` and `with`: each model is compared with itself on Python's floats, or refused with its line."""

import sys

import pytest
from user_files import marked_line, traced, written

from evocontrol.errors import InputError

TABLE = "from scipy.interpolate import interp1d\ntable = interp1d([50, 150], [0, 100])"
MANY_IFS = "for k in range(12):\n    if np.sin(k * T) > 0: T = T + 0.01\n"
POINTS = [-3.0, -1.0, 0.0, 0.5, 1.0, 2.0, 800.0]


@pytest.mark.parametrize(
    "guard",
    [
        "try:\n    {}\nexcept Exception:\n    pass",
        "try:\n    {}\nexcept:\n    pass",
        "with contextlib.suppress(ValueError, TypeError, IndexError, AttributeError):\n    {}",
        "if T > 1000:\n    try:\n        {}\n    except Exception:\n        pass",
        MANY_IFS + "try:\n    {}\nexcept Exception:\n    pass",
    ],
)
@pytest.mark.parametrize(
    "line",
    [
        "loss = float(table(T))",
        "loss = table(T)",
        "loss = math.erf(T)",
        "loss = [0, 1, 2][int(T)]",
        "loss = np.arange(3)[T // 50]",
        "loss = scipy.special.j0(T)",
        "loss = scipy.linalg.expm(np.eye(2) * T)[0, 0]",
        "loss = T.is_integer()",
    ],
)
def test_a_swallowed_error_of_an_untraceable_call_is_refused(guard, line, tmp_path):
    body = f"loss = 0.0\n{guard.format(line + '  # here')}\nreturn T - loss"
    with pytest.raises(InputError, match="catches this error") as caught:
        traced(written(tmp_path, TABLE, body)["model"], check=())
    assert marked_line(body) in str(caught.value)


def test_a_decorator_that_swallows(tmp_path):
    outside = (
        "def safely(f):\n    def guarded(v):\n        try: return f(v)\n        except Exception: return 0\n"
        "    return guarded\n@safely\ndef loss(v):\n    return math.gamma(v)  # here"
    )
    with pytest.raises(InputError) as caught:
        traced(written(tmp_path, outside, "return loss(T)")["model"], check=())
    assert marked_line(outside) in str(caught.value)


def guarded(expression, errors="Exception", fallback="return -7.0"):
    return f"try:\n    return {expression}\nexcept {errors}:\n    {fallback}"


@pytest.mark.parametrize(
    "body",
    [
        guarded("1 / T", "ZeroDivisionError"),
        guarded("5 % T + 5 // (T - 1)", "ArithmeticError"),
        guarded("(T - 1) ** -2"),
        guarded("math.sqrt(T)", "ValueError"),
        guarded("math.log(T) + math.log1p(-T / 2)"),
        guarded("math.asin(T) + math.atanh(T)"),
        guarded("math.acosh(T) + math.fmod(1, T - 2)"),
        guarded("math.pow(T, 1.5) + math.pow(T, -1)"),
        guarded("math.exp(T)", "OverflowError"),
        guarded("np.linalg.solve([[T, 1], [1, 1]], [1, 2])[0]", "np.linalg.LinAlgError"),
        guarded("min(1 / np.abs(T), 9)"),
        guarded("math.sqrt(T)", fallback="return math.sqrt(-T)"),
        "try:\n    if T < 0: raise ValueError\n    return T\nexcept ValueError:\n    return 0",
        MANY_IFS + "try:\n    if T < 0: raise ValueError\nexcept ValueError:\n    T = 0\nreturn T",
        MANY_IFS + "try:\n    if T < 1: T = math.sqrt(T)\nexcept ValueError:\n    T = -7\nreturn T",
        "try:\n    a = []\n    for k in range(14):\n        if np.sin(k * T) > 0: a.append(1 / (T - k))\n"
        "        else: a.append(0)\n    return sum(a)\nexcept Exception:\n    return len(a)",
        "for k in range(14):\n    try: T = math.sqrt(T)\n    except ValueError: T = T + 0.4\nreturn T",
        "with contextlib.suppress(ValueError):\n    T = math.sqrt(T)\nreturn T",
        "with np.errstate(all='ignore'):\n    a = 1 / (T + 9)\n" + guarded("a / T"),
        # These fire on numbers as they do on signals.
        guarded("{}['gain'] * T", "KeyError", "return 2 * T"),
        guarded("len(T)", "TypeError", "return 2 * T"),
        guarded("T[0] + sum(T)", "(TypeError, IndexError)", "return 2 * T"),
        guarded("float('none')", "ValueError", "return 2 * T"),
        guarded("T.magnitude", "AttributeError", "return 2 * T"),
        "try:\n    import no_such_module\nexcept ImportError:\n    pass\nreturn T",
        "a = np.zeros(2)\ntry:\n    a[0] = T\nexcept Exception:\n    pass\nreturn a.sum()",
        "return T if isinstance(T, (int, float)) else 0",
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_handlers_run_where_they_would_on_numbers(body, tmp_path):
    model = written(tmp_path, "", body)["model"]
    graph = traced(model, check=POINTS)
    assert [graph([value])[0] for value in POINTS] == pytest.approx([model(value) for value in POINTS])


@pytest.mark.parametrize(
    "handler",
    [
        "except KeyError: return 0",
        "except Exception: raise",
        "except Exception as error: raise RuntimeError('in the oven') from error",
        "except Exception: return None",
        "except Exception: return math.nan * T",
        "finally: pass",
    ],
)
def test_a_handler_that_gives_no_value_adds_nothing(handler, tmp_path):
    graph = traced(written(tmp_path, "", f"try: return math.sqrt(T) / T\n{handler}")["model"])
    assert [name for name, _ in graph.operations] == ["sqrt", "div"]


def test_a_debugger_keeps_its_hook(tmp_path):
    def hook(*event):
        return None

    model, before = written(tmp_path, "", guarded("1 / T"))["model"], sys.gettrace()
    sys.settrace(hook)
    try:
        traced(model)
        assert sys.gettrace() is hook
    finally:
        sys.settrace(before)
