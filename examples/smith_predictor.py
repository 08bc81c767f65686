"""Hold the moisture of what leaves a belt dryer, whose dead time is four times its lag, with a Smith predictor.

    evocontrol evolve examples/smith_predictor.py

The PI sees the reading plus what a model says is still on its way. That model is the nominal dryer. The loop
through the PI alone has no dead time, so only the margin at the burner shows what an error in the model does.
"""

import evocontrol as ec


def dryer(t, x, u, p):
    return [(12 + p.wet_feed - p.drying * (u.burner - 50) - x.moisture) / p.lag]


def predictor(f, b):
    model = b.lowpass("model", -0.2 * b.previous("burner"), tau=20)
    on_its_way = model - b.delay("belt", model, seconds=80)
    return [b.pid("loop", f.moisture_setpoint, f.moisture + on_its_way, terms="pi")]


plant = ec.Plant(
    dryer,
    states={"moisture": 12.0},
    inputs={"burner": ec.Actuator(limit=(0, 100), start=50, delay=ec.Uniform(75, 85))},
    sensors={"moisture": ec.Sensor(noise=0.02)},
    params={"drying": ec.Uniform(0.18, 0.22), "lag": ec.Uniform(18, 22), "wet_feed": ec.Step(2, at=600)},
    units={"moisture": "%", "burner": "%"},
)
problem = ec.Problem(
    plant,
    dt=2,
    duration=1200,
    setpoints={"moisture": 9.0},
    minimize=ec.IAE("moisture"),
    require=[ec.PeakSensitivity(at="loop") <= 1.6, ec.PeakSensitivity(at="burner") <= 2],
)
family = ec.Diagram(predictor)
