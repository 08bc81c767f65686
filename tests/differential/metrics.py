"""One random instance of each metric for a loop, and its true value on a dense path."""

from typing import Any, NamedTuple

import numpy as np

from tests.differential.loops import pick

KINDS = ["Peak", "Integral", "IAE", "ITAE", "Effort", "Travel", "Chatter", "Final", "Overshoot", "SettlingTime"]
_NEGLIGIBLE = 1e-3  # of a signal's usual size; nobody sets a limit that is finer


class Metric(NamedTuple):
    kind: str
    subject: Any  # a name, or a function of the snapshot
    options: dict
    least_limit: float


def error(s):
    return abs(s.true.y - s.r.y)


def inner_state(loop):
    """The name of a state that the controller does not see, and which moves most between samples."""
    quick = [name for name in loop.states if name in ("drive", "ring", "ring_rate")]
    return pick(np.random.default_rng([loop.seed, 2]), quick or ["slow"])


def draw_metrics(loop):
    rng, inner, size = np.random.default_rng([loop.seed, 3]), inner_state(loop), loop.size
    command = size / abs(loop.gain)

    def time(low, high):
        """At a sample, or between two."""
        return loop.dt * round(rng.uniform(low, high) * loop.steps, pick(rng, [0, 0, 2]))

    def window():
        after, before = {"after": time(0.02, 0.4)}, {"before": time(0.5, 0.95)}
        return pick(rng, [{}, {}, after, before, after | before, {"last": time(0.2, 0.6)}])

    def step_window():
        """It opens before the move begins, and may close before the load comes."""
        after = {"after": loop.move.begins * pick(rng, [1, 0.5])} if loop.move.begins and rng.random() < 0.3 else {}
        return after | pick(rng, [{}, {"before": time(0.42, 0.9)}])

    def magnitude(s):
        return abs(getattr(s.x, inner))

    def square(s):
        return getattr(s.x, inner) ** 2

    def power(s):
        return abs(s.u.u * getattr(s.x, inner))

    def time_off_target(s):
        return 1.0 * (error(s) > 0.1 * size)

    small = _NEGLIGIBLE * size
    peak, least_peak = pick(rng, [(magnitude, small), (magnitude, small), (error, small), (power, small * command)])
    integrands = [(square, small * size), (square, small * size), (power, small * command), (time_off_target, 0.1)]
    integrand, least_integrand = pick(rng, integrands)
    band = {"band": pick(rng, [0.02, 0.05, 0.1])} | pick(rng, [{}, {}, {"floor": 0.04 * size}])
    return [
        Metric("Peak", peak, window(), least_peak),
        Metric("Integral", integrand, window(), least_integrand * loop.lag),
        Metric("IAE", "y", window(), small * loop.lag),
        Metric("ITAE", "y", window(), small * loop.lag * loop.duration),
        Metric("Effort", "u", window(), _NEGLIGIBLE * command**2 * loop.lag),
        Metric("Travel", pick(rng, ["y", inner]), window(), small),
        Metric("Chatter", "u", window(), _NEGLIGIBLE * command / loop.duration),
        Metric("Final", pick(rng, [magnitude, error]), pick(rng, [{}, {"before": time(0.2, 0.9)}]), small),
        Metric("Overshoot", "y", step_window(), _NEGLIGIBLE),
        Metric("SettlingTime", "y", band | step_window(), loop.dt / 10),
    ]


def true_value(metric, loop, path):
    """Infinite for a response that does not settle."""
    kind, subject, options, _ = metric
    closes = options.get("before", loop.duration)
    opens = closes - options["last"] if "last" in options else options.get("after", 0.0)
    if kind in ("Overshoot", "SettlingTime"):
        opens = max(opens, loop.move.begins if kind == "Overshoot" else loop.move.ends)
    first, stop = round(opens / path.width), round(closes / path.width)

    def named(s):
        return getattr({"y": s.true, "u": s.u}.get(subject, s.x), subject)

    signals = {
        "IAE": error,
        "ITAE": lambda s: (s.t - opens) * error(s),
        "Effort": lambda s: s.u.u**2,
        "Overshoot": lambda s: (s.true.y - s.r.y) / loop.move.size,
        "SettlingTime": error,
    }
    signal = subject if callable(subject) else signals.get(kind, named)
    begins, ends = signal(path.first), signal(path.last)
    if kind in ("Travel", "Chatter"):
        moved = abs(np.diff(ends, prepend=0))[first:stop].sum()
        return moved / (closes - opens) if kind == "Chatter" else moved
    begins, ends = begins[first:stop], ends[first:stop]
    if kind in ("Peak", "Overshoot"):
        return max(begins.max(), ends.max(), 0.0)
    if kind == "SettlingTime":
        band = max(options["band"] * abs(loop.move.size), options.get("floor", 0))
        outside = np.flatnonzero(np.r_[True, ends > band])[-1] + 0.5
        return outside * path.width if outside < 0.95 * len(ends) else np.inf
    return ends[-1] if kind == "Final" else (begins + ends).sum() * path.width / 2
