"""Random cascades of three loops and a notch, and their margins by python-control or a lifted model made here."""

from functools import cached_property

import control
import numpy as np
from loop_truth import classical, delay_system, pid_system

import evocontrol as ec

s = control.tf("s")
POINTS = ("place", "speed", "notch", "force", "u")


class Cascade:
    """A lag drives two masses on a spring. `rates` are those of the outer, middle and inner loop."""

    def __init__(self, seed, rates=(1, 1, 1)):
        rng = np.random.default_rng(seed)
        self.dt, self.rates, self.late = 0.01, rates, int(rng.integers(0, 4))
        lag, drag, ring, gain = rng.uniform(0.05, 0.3), rng.uniform(0, 2), rng.uniform(15, 25), 10 ** rng.uniform(-2, 2)
        shaft = np.array([0, 0.1 * ring, 0, ring**2, -0.1 * ring])  # its force, from the twist and the two speeds
        rows = [[0, 1, 0, 0, 0], [0, -drag, 1, 0, 0], [0, 0, -1 / lag, 0, 0], [0, 1, 0, 0, -1], [0, 0, 0, 0, 0]]
        self.a = np.array(rows) + np.outer([0, -0.2, 0, 0, 0.8], shaft)
        self.b = np.array([[0], [0], [gain / lag], [0], [0]])
        fast = rng.uniform(0.15, 0.5) / ((self.late + 1 + rates[2] / 2) * self.dt)
        middle = rng.uniform(0.2, 0.6) / (1 / fast + rates[1] * self.dt)
        self.genes = {
            "place.kp": rng.uniform(0.2, 0.7) / (1 / middle + rates[0] * self.dt),
            "speed.kp": middle,
            "speed.ki": middle**2 * rng.uniform(0.05, 0.3),
            "notch.hz": ring / (2 * np.pi) * rng.uniform(0.9, 1.2),
            "notch.damping": rng.uniform(0.1, 0.6),
            "notch.depth": rng.uniform(0, 0.8),
            "force.kp": fast * lag / gain,
            "force.ki": fast / gain * rng.uniform(0.5, 2),
        }

    def law(self, f, b, added=lambda name, signal: signal):
        outer, middle, inner = self.rates
        speed = added("place", b.pid("place", f.x_setpoint, f.x, terms="p", every=outer))
        force = added("speed", b.pid("speed", speed, f.v, terms="pi", limit=1e6, every=middle))
        force = added("notch", b.notch("notch", force, every=middle))
        return [added("force", b.pid("force", force, f.push, terms="pi", every=inner))]

    def problem(self, duration=20, extra_inputs=(), **sensors):
        plant = ec.Plant(
            lambda t, x, u, p: self.a @ np.array(list(x)) + self.b[:, 0] * u.u,
            states=["x", "v", "push", "twist", "load"],
            inputs={"u": ec.Actuator(delay=self.late * self.dt), **dict.fromkeys(extra_inputs, ec.Actuator())},
            sensors={**dict.fromkeys(["x", "v", "push"], ec.Sensor()), **sensors},
        )
        return ec.Problem(plant, dt=self.dt, duration=duration, setpoints={"x": 0.0}, minimize=ec.IAE("x"))

    @cached_property
    def built(self):
        return (problem := self.problem()), ec.make_controller(problem, ec.Diagram(self.law), self.genes)

    def margins(self, at):
        return ec.margins(*self.built, at=at)

    def every(self, point):
        return self.rates[{"place": 0, "speed": 1, "notch": 1}.get(point, 2)]

    @cached_property
    def _systems(self):
        """The plant, and each block at its own rate."""
        genes, (outer, middle, inner) = self.genes, (self.dt * rate for rate in self.rates)
        w, width = 2 * np.pi * genes["notch.hz"], 4 * np.pi * genes["notch.hz"] * genes["notch.damping"]
        notch = control.ss((s**2 + genes["notch.depth"] * width * s + w**2) / (s**2 + width * s + w**2))
        return control.c2d(control.ss(self.a, self.b, np.eye(3, 5), 0), self.dt) * delay_system(self.late, self.dt), [
            pid_system(outer, genes["place.kp"]),
            pid_system(middle, genes["speed.kp"], genes["speed.ki"]),
            control.c2d(notch, middle, "tustin", prewarp_frequency=w),
            pid_system(inner, genes["force.kp"], genes["force.ki"]),
        ]

    def by_python_control(self, point):
        """With one rate: the loop gain at a point, as a system."""
        plant, blocks = self._systems
        whole, number = control.append(plant, *blocks), min(POINTS.index(point), 3)
        # Inputs: the plant's, then the blocks'. Outputs: the three readings, then the blocks'.
        wiring = np.zeros((5, 7))
        wiring[[1, 2, 4], [0, 1, 2]], wiring[[2, 3, 4, 0], [3, 4, 5, 6]] = -1, 1
        taker = (number + 2) % 5
        wiring[taker, 3 + number] = 0
        return -control.feedback(whole, wiring, sign=1)[3 + number, taker]

    def _run(self, state, injected, gains):
        """Columns of states through one period, with `injected[point]` added and `gains[point]` applied there."""
        (plant, blocks), signals = self._systems, {name: [] for name in POINTS}
        x, *memories, held = np.split(state, np.cumsum([system.nstates for system in (plant, *blocks)]))
        for step in range(np.lcm.reduce(self.rates)):
            readings, signal, held = plant.C @ x, 0, held.copy()
            for number, (name, block, reading) in enumerate(zip(POINTS, blocks, (0, 1, None, 2), strict=False)):
                if step % self.every(name) == 0:
                    error = (signal - (0 if reading is None else readings[reading]))[None]
                    output = block.C @ memories[number] + block.D @ error
                    memories[number] = block.A @ memories[number] + block.B @ error
                    held[number] = gains.get(name, 1) * output[0] + (injected[name][step] if name in injected else 0)
                    signals[name].append(held[number].copy())
                signal = held[number]
            x = plant.A @ x + plant.B @ signal[None]
        return np.vstack([x, *memories, held]), signals

    def monodromy(self, gains=None):
        plant, blocks = self._systems
        return self._run(np.eye(sum(each.nstates for each in (plant, *blocks)) + 4), {}, gains or {})[0]

    def is_stable(self, **gains):
        return np.abs(np.linalg.eigvals(self.monodromy(gains))).max() < 1

    def sensitivity(self, point, frequencies, seen_at=None):
        """Inject a sine on the block's own steps, start in the steady state, and take the signal's own frequency."""
        point, period, move = POINTS[min(POINTS.index(point), 3)], np.lcm.reduce(self.rates), self.monodromy()
        sines = np.exp(1j * frequencies * self.dt * np.arange(period)[:, None])
        pushed = self._run(np.zeros((len(move), len(frequencies)), complex), {point: sines}, {})[0]
        turns = np.exp(1j * frequencies * self.dt * period)[:, None, None] * np.eye(len(move))
        steady = np.linalg.solve(turns - move, pushed.T[..., None])[..., 0].T
        return np.mean(self._run(steady, {point: sines}, {})[1][seen_at or point] / sines[:: self.every(point)], axis=0)

    def grid(self, point, count=3000):
        return (
            np.union1d(np.geomspace(1e-4, 1, count), np.linspace(1e-4, 1, count))
            * np.pi
            / (self.dt * self.every(point))
        )


def from_curve(gain, frequencies):
    """Ms, Mt, the disk margin, the phase and delay margins, and the bandwidth, read off a dense curve."""
    peak, _, phase, delay = classical(gain, frequencies)
    sensitivity, logs = 1 / (1 + gain), np.log(np.abs(gain))
    falls = np.flatnonzero((logs[:-1] > 0) & (logs[1:] <= 0))[:1]
    crossover = frequencies[falls] + np.diff(frequencies)[falls] * logs[falls] / -np.diff(logs)[falls]
    return peak, np.abs(1 - sensitivity).max(), 1 / np.abs(sensitivity - 0.5).max(), phase, delay, crossover.sum()


def six(found):
    names = "peak_sensitivity complementary_sensitivity disk_margin phase_margin delay_margin bandwidth"
    return [getattr(found, name)[0] for name in names.split()]
