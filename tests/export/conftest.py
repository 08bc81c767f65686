import shutil
import subprocess

import numpy as np
import pytest

import evocontrol as ec
from evocontrol import registry
from evocontrol.trace.operations import OPERATIONS


def _motor(t, x, u, p):
    return [x.speed, (u.volts - x.speed - p.load) / p.lag]


MOTOR = ec.Problem(
    ec.Plant(
        _motor,
        states={"angle": 0.0, "speed": 0.0},
        inputs={"volts": ec.Actuator(limit=(-4, 6), delay=0.03, safe=-1)},
        sensors={"angle": ec.Sensor(noise=0.002), "speed": ec.Sensor()},
        params={"lag": ec.Uniform(0.2, 0.3), "load": ec.Step(0.5, at=2)},
    ),
    dt=0.02,
    duration=4,
    setpoints={"angle": ec.Uniform(1, 2)},
    minimize=ec.IAE("angle") + 0.05 * ec.Travel("volts"),
)
_SLIDING = ec.Law(
    lambda f, g, m: (
        [g.k * f.angle_error - f.speed + m.sum],
        [m.sum + (0.01 * f.angle_error if abs(m.sum) < 1 else 0)],
    ),
    genes={"k": (1, 9)},
    memory={"sum": 0.1},
)


def _cascade(f, b):
    wanted = b.pid("position", f.angle_setpoint, f.angle, terms="p", limit=5, every=3, schedule=(f.angle, [0, 1, 2]))
    return [b.pid("speed", wanted, b.lowpass("filter", f.speed), terms="pi")]


FAMILIES = {
    "linear": ec.Linear(),
    "polynomial": ec.Polynomial(2),
    "power-law": ec.PowerLaw(),
    "pi": ec.PI(),
    "pid": ec.PID(),
    "series": ec.PID(form="series,b=0.5"),
    "compensator": ec.Compensator(),
    "mlp": ec.MLP(5, recurrent=True),
    "network": ec.Network(recurrent=True),
    "formula": ec.Formula(),
    "diagram": ec.Diagram(_cascade),
    "law": _SLIDING,
    "state-feedback": ec.StateFeedback(),
    "observer": ec.Observer(),
    "hand-over": ec.HandOver(),
    "added": ec.MLP(2),
}


@pytest.fixture(scope="session", params=[name for name in {**registry.FAMILIES, **FAMILIES} if name != "auto"])
def evolved(request):
    """A short run of each family."""
    start = "simc" if request.param == "added" else None
    return ec.evolve(MOTOR, FAMILIES[request.param], generations=3, start=start)


@pytest.fixture
def motor():
    return MOTOR


@pytest.fixture
def cascade():
    return FAMILIES["diagram"]


@pytest.fixture(scope="session")
def pid():
    return ec.evolve(MOTOR, ec.PID(), generations=2)


@pytest.fixture(scope="session")
def every_operation():
    """A controller with an input for each operation of its readings a, b and c."""
    plant = ec.Plant(lambda t, x, u, p: [0, 0, 0], states=["a", "b", "c"], inputs=list(OPERATIONS))
    problem = ec.Problem(plant, dt=1, duration=1)

    def law(f, g, m):
        results = [operation.numpy(*list(f)[: operation.arity]) for operation in OPERATIONS.values()]
        # A value that is not finite would be a fault, so each kind stands as a number of its own.
        return [np.where(np.isnan(value + 0 * f.a), 777, np.clip(value, -999, 999)) for value in results]

    return ec.Law(law).bind(problem.traced.interface).controller([])


@pytest.fixture
def tool():
    """Runs a program and returns what it printed. Skips the test if the program is not installed."""

    def run(*command, **options):
        if not shutil.which(command[0]):
            pytest.skip(f"{command[0]} is not installed")
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=60, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
