import numpy as np
import pytest

from evocontrol.studies.statistics import difference, mean, median, percent


def test_the_median_of_twenty_lies_between_the_sixth_and_the_fifteenth():
    assert median(np.arange(1, 21)) == (10.5, 6, 15)


def test_none_of_fifty_has_the_exact_upper_end():
    assert percent([False] * 50) == pytest.approx((0, 0, 100 * (1 - 0.025 ** (1 / 50))))


def test_the_interval_of_a_mean_is_near_the_normal_one():
    sample = np.random.default_rng(0).normal(size=400)
    half = 1.96 * sample.std() / 20
    assert mean(sample) == pytest.approx(sample.mean() + np.array([0, -half, half]), abs=0.1 * half)


def test_small_samples_give_no_interval():
    assert str(median([3.0, 5.0])) == str(mean([4.0])) == "4"
    assert np.isnan([*median([]), *mean([])]).all()


def test_differences_have_a_direction_and_an_exact_p():
    low, high = np.arange(5.0), np.arange(5.0) + 10
    assert difference(low, high) == (True, False, pytest.approx(2 / 252))
    assert difference(high, low)[:2] == (False, True)
    assert difference([False] * 5, [True] * 5) == (True, False, pytest.approx(2 / 252))
    assert difference(low, np.full(5, np.inf)).lower


@pytest.mark.parametrize("pair", [([1, 3, 5], [2, 4, 6]), ([2, 2], [2, 2]), ([], [1.0])])
def test_like_or_empty_samples_do_not_differ(pair):
    assert difference(*pair)[:2] == (False, False)
