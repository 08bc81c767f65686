"""Small runs of every family, as fixtures of a release's file formats: python tests/saved_runs.py FOLDER [NAME...]

With an earlier release on the path, and the names of runs that it can make, it adds those to that release's folder.
"""

import json
import sys
from pathlib import Path

import numpy as np

import evocontrol as ec

GENERATIONS = 2


def cart():
    plant = ec.Plant(
        lambda t, x, u, p: [x.speed, (u.force - x.speed) / p.mass],
        states=["place", "speed"],
        inputs={"force": ec.Actuator(limit=5)},
        params={"mass": ec.Uniform(0.8, 1.2)},
    )
    specs = {"minimize": ec.IAE("place"), "require": [ec.Overshoot("place") <= 0.2]}
    return ec.Problem(plant, name="cart", dt=0.1, duration=4, setpoints={"place": 1.0}, **specs)


def _cart_episode(controller, seed):
    place, speed, mass, cost = 0.0, 0.0, np.random.default_rng(seed).uniform(0.8, 1.2), 0.0
    for _ in range(20):
        speed += 0.1 * (controller.act([place, speed, 1.0])[0] - speed) / mass
        place += 0.1 * speed
        cost += 0.1 * abs(1 - place)
    return cost


def simulated_cart():
    names = {"readings": ["place", "speed"], "setpoints": ["place"], "inputs": {"force": (-5, 5)}}
    return ec.Simulator(_cart_episode, dt=0.1, **names)


def _saturating(f, g):
    return [5 * np.tanh(g.gain * f.place_error - f.speed)]


def _cascade(f, b):
    return [b.pid("inner", b.pid("outer", f.place_setpoint, f.place, terms="p"), f.speed, terms="pi")]


# Each is made only when it is used, since an earlier release lacks some.
FAMILIES = {
    "compensator": lambda: ec.Compensator(),
    "default": lambda: None,
    "diagram": lambda: ec.Diagram(_cascade),
    "formula": lambda: ec.Formula(),
    "hand-over": lambda: ec.HandOver(),
    "law": lambda: ec.Law(lambda f, g, m: _saturating(f, g), genes={"gain": (0, 10)}),
    "mlp": lambda: ec.MLP(hidden=(2,), recurrent=True),
    "network": lambda: ec.Network(),
    "observer": lambda: None,
    "pi": lambda: ec.PI(),
    "pid": lambda: ec.PID(),
    "polynomial": lambda: ec.Polynomial(order=2),
    "power-law": lambda: ec.PowerLaw(terms=2),
    "simulator": lambda: ec.Linear(),
    "state-feedback": lambda: ec.StateFeedback(),
}


def arguments(name):
    """Those of `evolve` for the run of this name."""
    searches = {
        "default": None,
        "formula": ec.GP(population=16),
        "network": ec.NEAT(population=8),
        "power-law": ec.Microbial(population=8),
    }
    return {
        "problem": simulated_cart() if name == "simulator" else cart(),
        "family": FAMILIES[name](),
        "search": searches.get(name, ec.CMAES(population=8)),
        "start": "lqg" if name == "observer" else None,
        "threads": 1,
        "report": False,
    }


def commands(controller):
    """A few steps' worth, from a fresh start."""
    return [controller.act([0.9, 0.1 * k, 1])[0] for k in range(3)]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    expected = json.loads(path.read_text()) if (path := folder / "expected.json").exists() else {}
    for name in sys.argv[2:] or [*FAMILIES, "sweep"]:
        if name == "sweep":
            ec.sweep(
                cart(),
                "Overshoot",
                [0.1, 0.3],
                ec.PI(),
                generations=GENERATIONS,
                out=folder / name,
                overwrite=True,
                report=False,
            )
            continue
        ec.evolve(**arguments(name), generations=GENERATIONS, out=folder / name, overwrite=True)
        expected[name] = commands(ec.load(folder / name))
    path.write_text(json.dumps(expected, indent=1) + "\n")
    for lock in folder.rglob(".lock"):
        lock.unlink()
