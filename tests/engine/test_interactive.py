import numpy as np

import evocontrol as ec
from evocontrol.engine.interactive import Stepper
from evocontrol.model import scenarios


def lagging_problem():
    plant = ec.Plant(
        lambda t, x, u, p: [u.u - x.x],
        states={"x": ec.Uniform(-1, 1)},
        inputs={"u": ec.Actuator(limit=2, delay=0.25, noise=0.1)},
        sensors={"x": ec.Sensor(noise=0.05, delay=0.1)},
    )
    return ec.Problem(plant, dt=0.1, duration=3, setpoints={"x": ec.Uniform(0.5, 1)}, minimize=ec.IAE("x")).traced


def test_stepping_by_hand_repeats_the_kernel():
    problem = lagging_problem()
    controller = ec.Linear().bind(problem.interface).controller([0.0, 1.0, 3.0])
    drawn = scenarios.draw(problem, 1, np.random.default_rng(3))
    expected = ec.simulate(problem, controller, drawn[0])
    stepper = Stepper(problem, drawn)
    for _ in range(2):
        stepper.reset()
        states = []
        for _ in range(problem.steps):
            stepper.step(controller.act([*stepper.signals["y"], *stepper.signals["r"]]))
            states.append(stepper.state[0])
        assert np.allclose(states, expected.x.x[1:], rtol=1e-12)
        assert np.isclose(stepper.metrics[0], expected.cost)


def test_the_state_and_setpoint_can_be_moved():
    problem = lagging_problem()
    stepper = Stepper(problem, scenarios.draw(problem, 1, np.random.default_rng(0)))
    stepper.state[0] = 100
    stepper.set({"x_setpoint": 7})
    stepper.step([0])
    assert np.isclose(stepper.signals["x"].x, 100 * np.exp(-0.1), atol=0.05)
    assert stepper.signals["r"].x == 7
