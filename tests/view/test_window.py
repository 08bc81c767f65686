import sys

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.view import style, window
from evocontrol.view.live import Live

pygame = pytest.importorskip("pygame")


class Driver:
    """A window on SDL's dummy display, with a clock that the test moves."""

    def __init__(self, problem, controller, **options):
        self.live = Live(problem, controller, **options)
        self.window = window.Window(self.live)

    def wait(self, seconds):
        for _ in range(round(seconds / 0.1)):
            assert self.window.frame(0.1)

    def press(self, *keys, seconds=0.0):
        for key in keys:
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))
        self.wait(seconds)
        for key in keys:
            pygame.event.post(pygame.event.Event(pygame.KEYUP, key=key))
        assert self.window.frame(0.0)

    @property
    def position(self):
        return self.live.signals["x"][0]

    def drawn_at(self):
        """The middle of the green mass, in pixels across the screen."""
        pixels = pygame.surfarray.array3d(self.window.screen)
        return np.nonzero((pixels == pygame.Color(style.GREEN)[:3]).all(axis=2))[0].mean()


@pytest.fixture
def display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(window, "_STEPPING_TIME", np.inf)
    monkeypatch.setattr(window, "SIZE", (400, 400))
    yield
    pygame.display.quit()


@pytest.mark.parametrize("setpoint", [1.0, ec.Step(1.0, at=0.5), ec.Profile([0, 2], [0, 1])])
def test_left_alone_it_is_the_simulated_episode(make_problem, result, setpoint):
    problem = make_problem(setpoints={"position": setpoint})
    live, run = Live(problem.traced, result.controller, seed=3), ec.simulate(problem, result.controller, seed=3)
    for _ in range(run.steps):
        live.step()
    assert live.signals["x"].position == pytest.approx(run.x.position[-1], rel=1e-9)


def test_a_push_moves_the_plant_and_the_controller_pushes_back(display, result):
    driver = Driver(result.problem, result.controller)
    driver.wait(4)
    rest = driver.position
    driver.press(pygame.K_LEFT, seconds=0.6)
    assert driver.position < rest - 0.01
    assert driver.live.signals["u"].force > 1


@pytest.mark.parametrize("setpoint", [1.0, ec.Profile([0, 1], [0, 1])])
def test_the_plant_and_its_picture_follow_the_setpoint(display, make_problem, result, setpoint):
    driver = Driver(make_problem(setpoints={"position": setpoint}).traced, result.controller)
    driver.wait(3)
    before = driver.drawn_at()
    driver.press(pygame.K_UP, seconds=1)
    driver.wait(3)
    assert driver.live.setpoints == {"position": pytest.approx(1.4)}
    assert driver.position == pytest.approx(1.4, abs=0.05)
    assert driver.drawn_at() > before + 25


def test_pause_speed_restart_and_quit(display, result):
    driver = Driver(result.problem, result.controller)
    driver.wait(0.5)
    driver.press(pygame.K_SPACE, seconds=0.5)
    assert driver.live.t == pytest.approx(0.5)
    driver.press(pygame.K_SPACE, pygame.K_EQUALS, seconds=0.5)
    assert driver.live.t == pytest.approx(1.5)
    setpoints = driver.live.setpoints
    driver.press(pygame.K_r)
    assert (driver.live.t, driver.position) == (0, 0)
    assert driver.live.setpoints != setpoints
    pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_ESCAPE))
    assert not driver.window.frame(0.1)


def test_a_player_drives_the_plant_until_it_fails(display, make_problem):
    driver = Driver(make_problem(picture=False, fail=lambda s: s.x.position < -1).traced, None)
    driver.wait(0.3)
    assert driver.live.t == 0
    driver.press(pygame.K_RIGHT, seconds=0.3)
    assert driver.live.signals["u"].force == pytest.approx(3)
    assert driver.position > 0.05
    driver.press(pygame.K_LEFT, pygame.K_LSHIFT, seconds=2)
    assert driver.live.signals["u"].force == -10
    assert driver.live.stopped
    assert -1.2 < driver.position < -1


def test_a_tap_between_two_frames_is_not_lost(display, make_problem):
    driver = Driver(make_problem().traced, None)
    driver.press(pygame.K_RIGHT)
    driver.wait(0.3)
    assert driver.position > 0
    assert driver.live.signals["u"].force == 0


def test_a_plant_that_runs_away_is_still_drawn(display):
    plant = ec.Plant(
        lambda t, x, u, p: [1e30 * x.a + u.f],
        states={"a": 1.0},
        inputs=["f"],
        discrete=True,
        picture=lambda s: [ec.Shape.circle((s.x.a, 0), s.x.a), ec.Shape.line((0, 0), (s.x.a, np.sin(s.x.a)))],
    )
    driver = Driver(ec.Problem(plant, dt=0.05, duration=5, minimize=ec.IAE("a")).traced, None)
    driver.press(pygame.K_RIGHT, seconds=1)
    assert driver.live.outcome == ec.Outcome.DIVERGED


def test_watch_ends_when_the_window_is_closed(display, result):
    pygame.display.init()
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    ec.view.watch(result.problem, result.controller)
    assert not pygame.display.get_init()


def test_a_missing_extra_gives_the_install_command(display, monkeypatch, result):
    monkeypatch.setitem(sys.modules, "pygame", None)
    with pytest.raises(ec.InputError, match=r"pip install .evocontrol\[window\]"):
        ec.view.play(result.problem)
