import numpy as np
import pytest

import evocontrol as ec

PLANT = ec.Plant(
    lambda t, x, u, p: [u.u - x.a, x.a - x.b], states={"a": 1.0, "b": 0.0}, inputs=["u"], params={"k": 1.0}
)


def labels(*specs):
    problem = ec.Problem(PLANT, dt=0.1, duration=1, require=[spec <= 1 for spec in specs])
    return [limit.formula.label for limit in problem.traced.scoring.requirements]


def test_a_lambda_shows_its_own_expression():
    pair = ec.Integral(lambda s: s.x.a**2 + 0.1 * s.u.u**2), ec.Peak(lambda now: np.abs(now.x.b), after=0.5)
    assert labels(*pair) == ["Integral(x.a**2 + 0.1 * u.u**2)", "Peak(abs(x.b), after=0.5)"]
    long = ec.RMS(lambda s: sum(value**2 + np.sin(value) * np.cos(value) + 1 for value in s.x))
    assert labels(long) == ["RMS(sum((value**2 + sin(value) * cos(value) ...)))"]


def test_only_metrics_that_differ_are_numbered():
    each = [ec.Peak(lambda s, n=n: s.x[n]) for n in (0, 1, 0)]
    assert labels(*each, 2 * each[1].mean(), ec.IAE("a"), ec.IAE("a")) == [
        *("Peak(x[n])", "Peak(x[n]) #2", "Peak(x[n])", "2 * Peak(x[n]) #2.mean()"),
        *("IAE('a')", "IAE('a')"),
    ]
    without_source = [ec.Integral(eval(f"lambda s: s.x.{name}")) for name in "ab"]
    assert labels(*without_source) == ["Integral(...)", "Integral(...) #2"]


def test_a_name_lasts_through_suffixes_and_arithmetic():
    comfort, error = (ec.RMS("a") + ec.Effort()).named("comfort"), ec.IAE("b")
    hot = error.given(k=2).named("hot")
    assert labels(comfort, comfort.quantile(0.9), 2 * comfort, hot.mean(), (hot + error).worst(), error) == [
        *("comfort", "comfort.quantile(0.9)", "2 * comfort", "hot.mean()"),
        *("hot.worst() + IAE('b').worst()", "IAE('b')"),
    ]


def test_names_stand_in_the_verdict_and_choose_what_to_sweep():
    require = [ec.PeakSensitivity().named("robust") <= 2, ec.Minimum("a").named("robust start") >= -1]
    problem = ec.Problem(PLANT, dt=0.1, duration=2, minimize=ec.RMS("b").named("<b>ripple"), require=require)
    done = ec.sweep(problem, "robust", [1.5], ec.Linear(), generations=2)
    (result,) = done.results
    assert done.number == 0 and result.validation.findings[0].value <= 1.5
    assert all(name in str(result) for name in ("<b>ripple", "robust start")) and "PeakSensitivity" not in str(result)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ec.IAE("a").named("two\nlines"), "one line of text"),
        (lambda: ec.IAE("a").named(3), "one line of text"),
        (lambda: labels(ec.IAE("a").named("x"), ec.IAE("b").named("x")), "Two different specs are named 'x'"),
        (lambda: ec.Problem(PLANT, dt=1, duration=1, setpoints={"a": lambda t, p: t}), "take the time alone"),
        (lambda: ec.Problem(PLANT, dt=1, duration=1, setpoints={"a": lambda t: [t, t]}), "returned 2 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(ec.InputError, match=message):
        make()
