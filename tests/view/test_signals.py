import numpy as np
import pytest

import evocontrol as ec
from evocontrol.view import style
from evocontrol.view.signals import channel, extremes, outputs, span


@pytest.mark.parametrize("seed", range(10))
def test_thinning_keeps_every_lone_peak(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=rng.integers(1000, 100_000))
    peaks = (np.arange(1, 9) * len(values) / 10 + rng.integers(20, size=8)).astype(int)
    values[peaks], values[peaks + 1] = 100 * (-1) ** np.arange(8), np.nan
    kept = extremes(values, 100)
    assert {0, *peaks, len(values) - 1} <= set(kept)
    assert len(kept) <= 202
    assert (np.diff(kept) > 0).all()


def test_a_span_is_finite_and_never_empty():
    assert span([1.0, np.nan, np.inf, -1e308, 3.0]) == (1, 3)
    assert span([0.0]) == span([np.nan]) == (-1, 1)
    assert span([-10.0, -10.0]) == (-11, -9)


def test_outputs_begin_with_setpoints_and_leave_out_sensors_of_params():
    arm = ec.builtin("arm").problem.traced
    assert [entry.name for entry in outputs(arm)] == ["x", "v"]
    assert channel(arm, "mass").unit == "kg"
    with pytest.raises(ec.InputError, match="Did you mean 'signal'"):
        channel(arm, "signl")


@pytest.mark.parametrize(
    ("value", "text"), [(-0.0, "0"), (-1.23456, "−1.235"), (123456.7, "123,457"), (2e-7, "2e−07"), (np.inf, "∞")]
)
def test_numbers(value, text):
    assert style.number(value) == text
