import matplotlib
import pytest

import evocontrol as ec

matplotlib.use("agg")
MARKUP = "</script><script>window.injected = 1</script><img src=x>$^{{ 7 * 7 }}$温"


def sliding(name="position", picture=True, **settings):
    """A damped mass, to be moved to a setpoint."""

    def drawn(s):
        return [ec.Shape.line((-1, 0), (3, 0)), ec.Shape.circle((s.x[name], 0.3), 0.3, color="green")]

    plant = ec.Plant(
        lambda t, x, u, p: [x.speed, (u.force - p.drag * x.speed) / p.mass],
        states={name: 0.0, "speed": 0.0},
        inputs={"force": ec.Actuator(limit=10, delay=0.02)},
        params={"mass": ec.Uniform(0.8, 1.2), "drag": ec.Uniform(1, 2)},
        units={name: "m" if name == "position" else name, "speed": "m/s", "force": "N", "mass": "kg"},
        picture=drawn if picture else None,
    )
    usual = {"dt": 0.02, "duration": 4, "setpoints": {name: ec.Uniform(1, 2)}, "minimize": ec.IAE(name), "name": name}
    return ec.Problem(plant, **{**usual, **settings})


@pytest.fixture(scope="session")
def make_problem():
    return sliding


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture(scope="session")
def result():
    return ec.evolve(sliding(require=[ec.Overshoot("position") <= 0.2]), ec.PID(), generations=8)


@pytest.fixture(scope="session")
def network_result():
    return ec.evolve(sliding(MARKUP, picture=False), ec.Network(recurrent=True), generations=6)


@pytest.fixture
def ax():
    from matplotlib.figure import Figure

    return Figure().add_subplot()


@pytest.fixture(scope="session")
def reports(result, network_result, tmp_path_factory):
    """Written from saved runs, which hold none of the plants' code."""
    folder = tmp_path_factory.mktemp("reports")
    runs = {"picture": result, "traces": network_result}
    return {
        name: ec.Result.load(run.save(folder / name, report=False)).report(folder / name) for name, run in runs.items()
    }
