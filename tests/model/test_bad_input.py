import math

import numpy as np
import pytest

import evocontrol as ec


def motor(t, x, u, p):
    return [x.speed, u.volts - p.drag * x.speed]


def plant(f=motor, **changes):
    return ec.Plant(f, **{"states": ["angle", "speed"], "inputs": ["volts"], "params": {"drag": 1.0}, **changes})


def problem(f=motor, **changes):
    return ec.Problem(plant(f), **{"dt": 0.1, "duration": 1, **changes})


BAD = [
    (
        lambda: problem(lambda t, x, u, p: [1, 2, 3]),
        r"line \d+: <lambda>\(\) returned 3 values for 2 states \(angle, speed\)",
    ),
    (lambda: problem(lambda t, x, u, p: None), "returned nothing for 2 states"),
    (lambda: problem(lambda t, x, u, p: {"angle": 0, "sped": 0}), "Did you mean 'speed'"),
    (lambda: problem(lambda t, x, u, p: [x.sped, 0]), r"(?s)test_bad_input.py, line \d+.*Did you mean 'speed'"),
    (lambda: problem(lambda t, x, u, p: [p["darg"], 0]), "Did you mean 'drag'"),
    (lambda: problem(lambda t, x, u, p: [x[2], 0]), "no state at position 2"),
    (lambda: problem(lambda t, x, u, p: ["fast", 0]), "Expected a number"),
    (lambda: problem(lambda t, x, u, p: [math.nan, 0]), "NaN"),
    (lambda: problem(lambda t, x, u, p: [[1, 2][int(x.angle)], 0]), "cannot be an integer"),
    (lambda: problem(lambda t, x, u, p: [undefined, 0]), r"(?s)line \d+.*'undefined' is not defined"),  # noqa: F821
    (lambda: problem(lambda x, u: [0, 0]), r"\(t, x, u, p\)"),
    (lambda: problem(dt=-0.1), "dt must be above zero, but is -0.1"),
    (lambda: problem(dt=math.nan), "dt must be a finite number"),
    (lambda: problem(duration=0.01), "from 1 to"),
    (lambda: problem(setpoints={"angel": 1}), "Did you mean 'angle'"),
    (lambda: problem(setpoints={"angle": (1, 2)}), "must be a finite number"),
    (lambda: problem(minimize=ec.IAE("angel")), "Did you mean 'angle'"),
    (lambda: problem(minimize=ec.IAE), "must be a metric"),
    (lambda: problem(minimize=ec.Effort("angle")), "Unknown input 'angle'"),
    (lambda: problem(minimize=ec.IAE("angle", after=2)), "holds no step"),
    (lambda: problem(minimize=ec.IAE("angle").given(darg=1)), "Did you mean 'drag'"),
    (lambda: problem(minimize=ec.Integral(lambda s: s.x)), "Return one number"),
    (lambda: problem(require=[ec.IAE("angle")]), "metric with a limit"),
    (lambda: problem(cases=[{"darg": 1}]), "Did you mean 'drag'"),
    (lambda: problem(features=lambda y, r: [y.angle]), "must return a dict"),
    (lambda: problem(fail=lambda s: ec.Once(lambda s: s.t > 1)(s)), "Make it once"),
    (lambda: 0 <= ec.IAE("angle") <= 1, "with one limit"),
    (lambda: ec.IAE("angle").quantile(95), "give 0.95"),
    (lambda: ec.IAE(lambda s: s.x.angle), "the name of a signal"),
    (lambda: ec.Overshoot(["angle"]), "the name of a signal"),
    (lambda: ec.Integral(3), "a function of the snapshot"),
    (lambda: ec.SettlingTime("angle", band=2), "0.02 for 2%"),
    (lambda: ec.Sensor(lambda x: x.angle), r"read\(t, x, p\)"),
    (lambda: plant(states={"angle", "speed"}), "a set, whose order changes"),
    (lambda: ec.Linear(features={"angle", "speed"}), "a set, whose order changes"),
    (lambda: plant(discrete=0.1), "True or False, but is 0.1"),
    (lambda: plant(sample_time=0.1), "Only a discrete plant"),
    (lambda: problem().replace(durration=3), "Did you mean 'duration'"),
    (lambda: problem(cases={"angle": 1}), "a list with a dict for each"),
    (lambda: ec.Step(1) + ec.Step(1, at=2), "a Profile"),
    (lambda: ec.Uniform(0, 1) * ec.Normal(), "Give each a param"),
    (lambda: ec.IAE("angle") <= ec.Effort(), "Limit their difference"),
    (lambda: ec.simulate(problem(), list(range(1000))), "but got a list.$"),
    (lambda: plant(states=[]), "at least one state"),
    (lambda: plant(states=["angle", "angle"]), "stands twice"),
    (lambda: plant(states={"angle": "zero"}), "start of state 'angle'"),
    (lambda: plant(inputs={"volts": 12}), r"must be an ec.Actuator"),
    (lambda: plant(sensors=["position"]), "no state of its name"),
    (lambda: plant(params={"angle": 1}), "both a state and a param"),
    (lambda: plant(params={"drag": math.inf}), "finite"),
    (lambda: plant(params={"drag": [ec.Uniform(0, 1), 2]}), "a param of its own"),
    (lambda: plant(units={"angel": "rad"}), "Did you mean 'angle'"),
    (lambda: ec.Uniform(2, 1), "is reversed"),
    (lambda: ec.Uniform(1, 1), "is empty"),
    (lambda: ec.LogUniform(0, 1), "above zero"),
    (lambda: ec.Normal(0, -1), "zero or more"),
    (lambda: ec.Choice([]), "is empty"),
    (lambda: ec.Actuator(limit=(5, -5)), "is reversed"),
    (lambda: ec.Actuator(limit=-5), "above zero"),
    (lambda: ec.Actuator(limit=1, start=2), "outside its limit"),
    (lambda: ec.Actuator(limit=1, deadband=1), "nothing gets through"),
    (lambda: ec.Actuator(delay=-1), "zero or more"),
    (lambda: ec.Sensor(0.1), "must be a function"),
    (lambda: ec.Friction("speed", 1, breakaway=0.5), "1 or more"),
    (lambda: ec.Pulses(1, every=1, width=2), "overlap"),
    (lambda: problem(setpoints={"angle": ec.Pulses(1, every=1, width=0.01)}), "shorter than dt"),
    (lambda: ec.Profile([0, 2, 1], [0, 1, 2]), "must not go back"),
    (lambda: ec.Profile([0, 1], [0]), "2 times and 1 values"),
    (lambda: ec.Profile(1, 2), "two lists"),
]


@pytest.mark.parametrize(("make", "message"), BAD)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ec.InputError, match=message):
        make()


@pytest.mark.parametrize(
    "f",
    [
        lambda t, x, u, p: [u.volts - math.sqrt(x.angle), 0],
        lambda t, x, u, p: [u.volts - math.exp(x.angle * 1e6), math.log(x.angle)],
        lambda t, x, u, p: [u.volts - x.angle**0.5, sum(x.speed for _ in range(p.count))],
    ],
)
def test_functions_that_hold_only_near_the_start_are_not_refused(f):
    made = ec.Problem(plant(f, states={"angle": 1e-6, "speed": 0}, params={"count": 2}), dt=0.1, duration=1).traced
    quantities = made.draw([0.5] * len(made.quantities))
    assert np.isfinite(made.dynamics([0, 0], quantities, [], [1e-6, 0], [0])).all()
