"""Two lags and a dead time, e^(-s) / ((5s + 1)(s + 1)), upset by a unit load at the input."""

from __future__ import annotations

from typing import Any

import evocontrol as ec
from evocontrol.problems.setup import Setup


def lags(t: Any, x: Any, u: Any, p: Any) -> list[Any]:
    return [(p.gain * (u.u + p.load) - x.inner) / p.slow_lag, (x.inner - x.y) / p.fast_lag]


def process() -> Setup:
    plant = ec.Plant(
        lags,
        states={"inner": 0.0, "y": 0.0},
        inputs={"u": ec.Actuator(delay=1.0)},
        sensors={"y": ec.Sensor()},
        params={"gain": 1.0, "slow_lag": 5.0, "fast_lag": 1.0, "load": 1.0},
        units={"slow_lag": "s", "fast_lag": "s"},
    )
    problem = ec.Problem(
        plant,
        name="process",
        dt=0.005,
        duration=60.0,
        setpoints={"y": 0.0},
        minimize=ec.IAE("y"),
        require=[ec.PeakSensitivity() <= 1.6],
    )
    return Setup(problem, ec.PID(n=10))
