import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence

import evocontrol as ec
from evocontrol.view import save_gif, style


def columns_of(frame, color):
    return np.nonzero((abs(np.asarray(frame.convert("RGB"), int) - ImageColor.getrgb(color)) < 8).all(axis=2))[1]


def test_the_gif_shows_the_episode_at_its_own_pace(result, tmp_path):
    scenario = {"position_setpoint": 2.0}
    with Image.open(save_gif(result.problem, result.controller, tmp_path / "run.gif", scenario, seconds=2)) as gif:
        frames = [(columns_of(frame, style.GREEN), frame.info["duration"]) for frame in ImageSequence.Iterator(gif)]
    assert sum(duration for _, duration in frames[:-1]) == 2000
    first, last = frames[0][0], frames[-1][0]
    metres = 0.6 * (last.mean() - first.mean()) / (np.ptp(first) + 1)  # the mass is 0.6 m wide
    run = ec.simulate(result.problem, result.controller, scenario)
    assert metres == pytest.approx(np.interp(2, run.t, run.x.position), abs=0.06)


def test_without_a_picture_the_traces_grow(network_result, tmp_path):
    with Image.open(
        save_gif(network_result.problem, network_result.controller, tmp_path / "a.gif", seconds=0.4)
    ) as gif:
        ends = [columns_of(frame, style.BLUE).max(initial=0) for frame in ImageSequence.Iterator(gif)]
    assert ends == sorted(ends)
    assert ends[1] < 150 < 500 < ends[-1]


@pytest.mark.parametrize(
    ("name", "seconds", "message"), [("run.mp4", 1, r"end in \.gif"), ("a.gif", 1e6, "at most 120")]
)
def test_what_cannot_be_made_is_refused(result, tmp_path, name, seconds, message):
    with pytest.raises(ec.InputError, match=message):
        save_gif(result.problem, result.controller, tmp_path / name, seconds=seconds)
    assert not list(tmp_path.iterdir())
