import numpy as np
import pytest
from plant_runs import run
from scipy import stats

import evocontrol as ec


def through(schedule, *, dt=0.1, steps=12, **settings):
    """The schedule as a param that is integrated, and as a setpoint."""
    plant = ec.Plant(lambda t, x, u, p: [p.load], states=["x"], inputs=["u"], params={"load": schedule})
    return run(plant, lambda k: 0.0, dt=dt, steps=steps, setpoints={"x": schedule}, **settings)


@pytest.mark.parametrize(("at", "first"), [(0, 0), (0.3, 3), (0.7, 7), (0.34, 3), (0.36, 4), (9, 12)])
def test_a_step_comes_at_the_nearest_sample(at, first):
    found = through(ec.Step(-2, at=at, start=1))
    expected = [1] * first + [-1] * (12 - first)
    assert found.p.load[1:].tolist() == found.r.x[1:].tolist() == expected
    assert found.x.x[1:] == pytest.approx(0.1 * np.cumsum(expected))
    assert found.f.x_setpoint[:-1].tolist() == expected


def test_a_drawn_step_is_named_in_its_scenario():
    step = ec.Step(ec.Uniform(1, 2), at=ec.Uniform(0, 1))
    assert through(step, scenario={"load": 5, "load.at": 0.8}).x.x[-1] == pytest.approx(2)


def test_pulses_keep_their_beat_when_it_is_no_whole_number_of_steps():
    found = through(ec.Pulses(3, every=0.73, width=0.2), steps=1000).p.load[1:]
    rises = np.flatnonzero(np.diff(found) > 0) + 1
    assert np.abs(0.1 * rises - 0.73 * np.arange(1, 137)).max() <= 0.05 + 1e-9
    assert found.sum() == pytest.approx(3 * 2 * 136)


@pytest.mark.parametrize("width", [0.14, 0.25, 0.36])
def test_pulses_keep_their_area_when_their_width_is_no_whole_number_of_steps(width):
    found = through(ec.Pulses(3, every=0.73, width=width), steps=35)
    assert found.x.x[[13, 20, 28, 35]] == pytest.approx(3 * width * np.arange(1, 5))
    assert set(found.r.x.tolist()) == {0, 3}


def test_each_pulse_is_drawn_afresh_and_held():
    pulses = through(ec.Pulses(ec.Uniform(1, 2), every=0.5, width=0.3), steps=1005).p.load[6:].reshape(-1, 5)
    assert (pulses[:, :3] == pulses[:, :1]).all()
    assert not pulses[:, 3:].any()
    assert stats.kstest(pulses[:, 0], stats.uniform(1, 1).cdf).pvalue > 1e-3


def test_a_profile_is_followed_within_steps():
    found = through(ec.Profile([0.2, 0.6, 0.6, 1.0], [1, 3, -1, 1]))
    assert found.x.x[[2, 3, 6, 10, 12]] == pytest.approx([0.2, 0.325, 1.0, 1.0, 1.2])
    assert found.f.x_setpoint == pytest.approx([1, 1, 1, 1.5, 2, 2.5, -1, -0.5, 0, 0.5, 1, 1, 1])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (ec.Uniform(-1, 3), stats.uniform(-1, 4)),
        (ec.LogUniform(1e-6, 10), stats.loguniform(1e-6, 10)),
        (ec.Normal(0, 2), stats.norm(0, 2)),
        (ec.Choice(1, 2, 3), stats.randint(1, 4)),
        (ec.Normal(0, 0.1).map(np.exp), stats.lognorm(0.1)),
    ],
)
def test_quantiles_agree_with_scipy(ours, theirs):
    shares = np.r_[np.geomspace(1e-12, 0.4, 20), 1 - np.geomspace(1e-9, 0.45, 20)]
    assert [ours.quantile(share) for share in shares] == pytest.approx(theirs.ppf(shares), rel=1e-5)
