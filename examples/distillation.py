"""Hold both ends of Wood and Berry's methanol column, with two PI loops and feed-forward of the feed's flow.

    evocontrol evolve examples/distillation.py

Each flow reaches each end by a dead time of its own. All values are departures from the operating point. The top's
purity is raised by 1% at first, and the feed changes after 100 minutes.
"""

import evocontrol as ec

MINUTE = 60.0
# For each flow and end: the gain in % for 1 lb/min, and the lag and the dead time in minutes.
PATHS = {
    ("reflux", "top"): (12.8, 16.7, 1.0),
    ("steam", "top"): (-18.9, 21.0, 3.0),
    ("feed", "top"): (3.8, 14.9, 8.1),
    ("reflux", "bottom"): (6.6, 10.9, 7.0),
    ("steam", "bottom"): (-19.4, 14.4, 3.0),
    ("feed", "bottom"): (4.9, 13.2, 3.4),
}


def column(t, x, u, p):
    return [
        (p.efficiency * gain * p[f"{flow}_at_{end}"] - x[f"{end}_by_{flow}"]) / (lag * MINUTE)
        for (flow, end), (gain, lag, _) in PATHS.items()
    ]


def analyser(end):
    return ec.Sensor(lambda t, x, p: sum(x[f"{end}_by_{flow}"] for flow in ("reflux", "steam", "feed")), noise=0.005)


def two_loops(f, b):
    top = b.pid("top_loop", f.top_setpoint, f.top, terms="pi")
    bottom = b.pid("bottom_loop", f.bottom_setpoint, f.bottom, terms="pi")
    return [top + b.lead_lag("feed_to_reflux", f.feed), bottom + b.lead_lag("feed_to_steam", f.feed)]


plant = ec.Plant(
    column,
    states=[f"{end}_by_{flow}" for flow, end in PATHS],
    inputs={"reflux": ec.Actuator(limit=0.5), "steam": ec.Actuator(limit=0.5)},
    sensors={"top": analyser("top"), "bottom": analyser("bottom"), "feed": ec.Sensor(lambda t, x, p: p.feed)},
    params={
        "efficiency": ec.Uniform(0.9, 1.1),
        "feed": ec.Step(ec.Choice(-0.34, 0.34), at=100 * MINUTE),
        **{f"{flow}_at_{end}": ec.Delayed(flow, late * MINUTE) for (flow, end), (_, _, late) in PATHS.items()},
    },
    units={"top": "%", "bottom": "%", "reflux": "lb/min", "steam": "lb/min", "feed": "lb/min"},
)
problem = ec.Problem(
    plant,
    dt=0.5 * MINUTE,
    duration=200 * MINUTE,
    setpoints={"top": 1.0, "bottom": 0.0},
    minimize=(ec.IAE("top") + ec.IAE("bottom")) / MINUTE,
    require=[
        ec.PeakSensitivity(at="top_loop") <= 1.7,
        ec.PeakSensitivity(at="bottom_loop") <= 1.7,
        ec.DiskMargin(at=["top_loop", "bottom_loop"]) >= 0.4,
    ],
)
family = ec.Diagram(two_loops)
