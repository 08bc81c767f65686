"""Small problems whose answers are known, for the tests of the verdict and the baselines."""

import evocontrol as ec


def fixed_law(problem, fn, **settings):
    """The controller of a law without genes."""
    return ec.Law(fn, **settings).bind(problem.traced.interface).controller([])


def idle(problem):
    return fixed_law(problem, lambda f, g, m: [0.0])


def lottery(**settings):
    """A state that takes the value of the param `draw` at once, so that each metric of it is that draw."""
    plant = ec.Plant(
        lambda t, x, u, p: [p.draw + 0 * u.u],
        discrete=True,
        states={"x": 0.0},
        inputs={"u": ec.Actuator()},
        params={"draw": ec.Uniform(0, 1)},
    )
    return ec.Problem(plant, dt=1, duration=2, **settings)


def lag(gain=1.0, tau=1.0, actuator=None, sensor=None, **settings):
    plant = ec.Plant(
        lambda t, x, u, p: [(p.gain * u.u - x.y) / p.tau],
        states={"y": 0.0},
        inputs={"u": actuator or ec.Actuator()},
        sensors={"y": sensor or ec.Sensor()},
        params={"gain": gain, "tau": tau},
    )
    return ec.Problem(plant, **{"dt": 0.02, "duration": 8.0, "setpoints": {"y": 1.0}, **settings})


def transfer(numerator, denominator, delay=0.0, dt=0.001, duration=60.0):
    import scipy.signal

    plant = ec.Plant.from_system(scipy.signal.lti(numerator, denominator), delay=delay)
    return ec.Problem(plant, dt=dt, duration=duration, setpoints={"y": 1.0}, minimize=ec.IAE("y"))
