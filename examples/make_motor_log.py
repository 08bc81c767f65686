"""Write motor_log.csv, a simulated test of the tutorial's motor: python examples/make_motor_log.py"""

from pathlib import Path

import numpy as np
from scipy import signal

K, RESISTANCE, INERTIA, DRAG = 0.4, 2.0, 0.0048, 0.002
SAMPLE_TIME, DELAY_ROWS, COUNT = 0.005, 2, 2 * np.pi / 1024

volts = np.repeat([0, 6, -3, 9, 0, -9, 3, -6, 6, 0], 60)
times = SAMPLE_TIME * np.arange(len(volts))
motor = [K / RESISTANCE], [INERTIA, K**2 / RESISTANCE + DRAG, 0]
angle = signal.lsim(motor, np.r_[np.zeros(DELAY_ROWS), volts[:-DELAY_ROWS]], times, interp=False)[1]
rows = np.column_stack([times, volts, COUNT * np.round(angle / COUNT)])
np.savetxt(Path(__file__).with_name("motor_log.csv"), rows, "%.3f,%d,%.4f", header="time (s),volts,angle", comments="")
