"""`process` with python-control and SciPy: a Padé delay, and SLSQP from gains of 1 until the bar is met."""

import json

import control as ct
import numpy as np
from scipy.optimize import minimize

MOST_IAE, MOST_MS, HOLD = 1.01 * 1.438, 1.6 - 0.002, 0.005 / 2  # sampling delays the loop by half a step

s = ct.tf("s")
plant = ct.tf(*ct.pade(1 + HOLD, 6)) / ((5 * s + 1) * (s + 1))
times, frequencies = np.linspace(0, 60, 601), np.geomspace(0.01, 30, 600)


def law(logs):
    kp, ki, kd = np.exp(logs)
    return ct.tf([kp, ki], [1, 0]) + ct.tf([kd, 0], [kd / kp / 10, 1])


def error(logs):
    return np.trapezoid(abs(ct.step_response(ct.feedback(plant, law(logs)), times).outputs), times)


def room(logs):
    return abs(1 + (plant * law(logs))(1j * frequencies)).min() - 1 / MOST_MS


def stop_at_the_bar(intermediate_result):
    if intermediate_result.fun <= np.log(MOST_IAE - 0.003) and room(intermediate_result.x) > -1e-4:
        raise StopIteration


found = minimize(
    lambda logs: np.log(error(logs)),
    np.zeros(3),
    method="SLSQP",
    bounds=[(-5, 3)] * 3,
    constraints={"type": "ineq", "fun": room},
    callback=stop_at_the_bar,
)
print(json.dumps([*np.exp(found.x), 1.0]))  # the last is the setpoint's weight
