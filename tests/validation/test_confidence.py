import numpy as np
import pytest
import scipy.stats

from evocontrol.validation.confidence import allowed_misses, least_rate, resampled


@pytest.mark.parametrize(("passed", "tried"), [(5000, 5000), (4998, 5000), (2500, 5000), (1, 5000), (7, 8), (1, 1)])
def test_the_bound_is_clopper_and_pearsons(passed, tried):
    exact = scipy.stats.binomtest(passed, tried, alternative="greater").proportion_ci(0.95, "exact").low
    assert least_rate(passed, tried) == pytest.approx(exact, rel=1e-6)


def test_no_pass_proves_no_rate():
    assert least_rate(0, 100) == 0


def test_misses_are_allowed_only_in_whole_shares():
    assert [allowed_misses(n, 0.999) for n in (999, 1000, 5000)] == [0, 1, 5]
    assert allowed_misses(5000, 1.0) == 0


@pytest.mark.parametrize("count", [90, 300_000])
def test_a_resample_keeps_each_case_in_its_place_and_stays_small(count):
    picks = resampled(count, 3)
    assert (picks % 3 == np.arange(picks.shape[1]) % 3).all()
    assert picks.max() < count and picks.size <= 1_000_000
