"""What cannot be traced is refused with the user's line and a way out."""

import runpy
from dataclasses import FrozenInstanceError, dataclass

import pytest

from evocontrol.errors import InputError
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import call, describe_error, trace

HEADER = """\
import itertools, math, random, time
import numpy as np
import scipy.linalg, scipy.special
rng, kept, shared, counter = np.random.default_rng(), [], np.zeros(2), itertools.count()
def model(x):
"""


def refusal(body, folder):
    file = folder / "plant.py"
    file.write_text(HEADER + "".join(f"    {line}\n" for line in body.split("\n")))
    model = runpy.run_path(str(file))["model"]
    with pytest.raises(InputError) as caught:
        trace(lambda x: [call(model, Named("state", ["angle", "speed"], x))], 2, check=[([0.5, 2.0],)])
    assert len(str(caught.value).replace(str(file), "")) < 450
    return str(caught.value)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("return float(x.angle)", "Leave out float()"),
        ("return int(x.angle)", "np.floor"),
        ("return [1, 2][x.angle > 0]", "np.where"),
        ("return x[x.angle]", "np.interp"),
        ("return shared[x.angle]", "np.interp"),
        ("return {0: 1}[x.angle]", "a key"),
        ("return sum(range(x.angle))", "loop's length"),
        ("shared[0] = x.angle", "np.array([a, b])"),
        ("a = shared; a += x", "a = a + b"),
        ("return x.angle + np.random.normal()", "ec.Normal"),
        ("return x.angle + random.gauss(0, 1)", "ec.Normal"),
        ("return x.angle + rng.normal()", "ec.Normal"),
        ("return x.angle + np.random.default_rng().normal()", "ec.Normal"),
        ("return time.time()", "Use the time t"),
        ("return scipy.special.j0(x.angle)", "j0() cannot be traced"),
        ("return scipy.linalg.solve(np.eye(2), x)[0]", "np.linalg.solve"),
        ("return math.gamma(x.angle)", "np.interp"),
        ("return np.linalg.eigvals(np.diag(x))[0]", "eigvals() cannot be traced"),
        ("return x.angle ^ 2", "write **"),
        ("return x.angle > 0 & x.speed < 1", "(a > 0) & (b < 1)"),
        ("return round(x.angle) & round(x.speed)", "need conditions"),
        ("return ~math.floor(x.angle)", "need conditions"),
        ("return 1j * x.angle", "real"),
        ("return np.interp(x.angle, [2, 1], [0, 1])", "must increase"),
        ("return np.linalg.solve([[x.angle, 0], [1, 0]], x)[0]", "singular"),
        ("while x.angle > 0: pass", "while loop"),
        ("return x.sped", "Unknown state 'sped'. Did you mean 'speed'?"),
        ("return x[2]", "no state at position 2"),
        ("x.angle = 0", "cannot be assigned"),
        ("return gain * x.angle", "NameError: name 'gain' is not defined"),
        ("assert x.angle > 0", "Both sides"),
        ("return x.angle * np.sqrt(-1.0)", "NaN"),
        ("return x.angle / 0", "division by zero"),
        ("return np.minimum(x.angle, np.nan)", "NaN"),
    ],
)
def test_refusal_shows_the_line(line, cause, tmp_path):
    message = refusal(line, tmp_path)
    assert f"plant.py, line 6:\n    {line}\n" in message
    assert cause in message


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("a = x.angle\nwhile a > np.pi: a -= 2 * np.pi\nreturn a", "while loop"),
        ("a = x.angle\nwhile not a < 1: a /= 2\nreturn a", "while loop"),
        ("n = 0\nfor k in range(12):\n    if np.sin(k * x.angle) > 0: n += 1\nreturn x[n % 2]", "1024 ways"),
        ("if x.angle > 0: return 1", "One branch returns a number and another nothing"),
        ("return x.angle * next(counter)", "different results"),
        ("kept.append(x.angle)\nreturn sum(kept)", "different results"),
        ("return np.nan", "NaN"),
        ("if x.angle > 350: return len(str(x.speed))\nreturn 0", "on plain numbers, but 8 when traced"),
        ("if x.angle * x.speed < -9 and hasattr(x.speed, 'hex'): return 1\nreturn 0", "but 0 when traced"),
        ("return 1 if hasattr(x.angle, 'hex') else 2", "gives 1 on plain numbers, but 2 when traced"),
    ],
)
def test_refusal_names_the_function(body, cause, tmp_path):
    message = refusal(body, tmp_path)
    assert message.startswith("In model(), ")
    assert cause in message


def test_generated_methods_are_not_blamed():
    @dataclass(frozen=True)
    class Limit:
        value: float

    with pytest.raises(FrozenInstanceError) as caught:
        Limit(1).value = 2
    assert describe_error(caught.value).startswith(__file__)


def test_signal_from_an_earlier_trace():
    kept = []
    trace(lambda x: kept.extend(x) or x, 1)
    with pytest.raises(InputError, match="kept from an earlier call"):
        trace(lambda x: [x[0] + kept[0]], 1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a = (1 2)", "SyntaxError"),
        ("json.loads('[')", "JSONDecodeError"),
        ("finite('a', 'dt')", "dt must be"),
    ],
)
def test_error_in_a_file(line, cause, tmp_path):
    file = tmp_path / "problem.py"
    file.write_text(f"import json\nfrom evocontrol.errors import finite\n{line}\n")
    with pytest.raises((SyntaxError, ValueError)) as caught:
        runpy.run_path(str(file))
    assert describe_error(caught.value).startswith(f"{file}, line 3:\n    {line}\n{cause}")
