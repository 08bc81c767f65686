"""Write oven_log.csv, a simulated step test: python examples/make_oven_log.py"""

from pathlib import Path

import numpy as np
from scipy import signal

GAIN, LAGS, DEAD_TIME = 1.5, (90.0, 25.0), 8.0  # °C per %, seconds, seconds
NOISE, RESOLUTION = 0.1, 0.0625  # °C


def main():
    times = np.arange(0.0, 500.0)
    heater = np.where(times < 30, 20.0, 60.0)
    oven = signal.lti(GAIN, np.polymul([LAGS[0], 1], [LAGS[1], 1]))
    rise = signal.lsim(oven, np.where(times < 30 + DEAD_TIME, 0.0, 40.0), times, interp=False)[1]
    temperature = 52 + rise + np.random.default_rng(0).normal(0, NOISE, len(times))
    temperature = RESOLUTION * np.round(temperature / RESOLUTION)
    lines = [
        "# A simulated step test of an oven (not a measurement) made by make_oven_log.py",
        "time (s),heater (%),temperature (°C)",
        *(f"{t:g},{u:g},{y:.2f}" for t, u, y in zip(times, heater, temperature, strict=True)),
    ]
    Path(__file__).with_name("oven_log.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
