"""evocontrol's verdicts on the random loops, beside the truth. Only its public names are used."""

from typing import NamedTuple

import numpy as np

import evocontrol as ec
from tests.differential import truth
from tests.differential.loops import Gains, Schedule, draw_loop, with_gains
from tests.differential.metrics import KINDS, Metric, draw_metrics, inner_state, true_value

GAP = 0.011  # limits stand this share below and above the truth
PUSHED = ["Peak", "Integral", "Overshoot", "SettlingTime", "fail"]
_SCENARIOS = 24  # enough to draw each of three values
_GENERATIONS = 36


class Comparison(NamedTuple):
    seed: int
    kind: str
    is_unsafe: bool  # it was met, though the truth misses the limit by over 1%
    is_cautious: bool  # it was missed, though the truth keeps the limit by over 1%
    error: float | None = None  # of the verdict's value, as a share of the truth


def problem_of(loop, **specs):
    def schedule(stated):
        return getattr(ec, stated.kind)(*stated.arguments) if isinstance(stated, Schedule) else stated or 0.0

    def equations(t, x, u, p):
        rates = loop.linear_rates(x, u.u, loop.force(t, p) if loop.force else p.load, p)
        if loop.nonlinearity:
            rates["slow"] = rates["slow"] + loop.nonlinear_rate(x.slow)
        return rates

    params = loop.params | {name: ec.Choice(values) for name, values in loop.varied.items()}
    actuator = ec.Actuator(limit=loop.limit, rate=loop.rate, delay=params.pop("input_delay"))
    sensor = ec.Sensor(lambda t, x, p: loop.output(x), delay=params.pop("sensor_delay"))
    plant = ec.Plant(
        equations, states=loop.states, inputs={"u": actuator}, sensors={"y": sensor},
        params=params | {"load": schedule(loop.load)},
    )  # fmt: skip
    return ec.Problem(plant, dt=loop.dt, duration=loop.duration, setpoints={"y": schedule(loop.setpoint)}, **specs)


def controller_of(loop, problem):
    if loop.every == 1:
        return ec.pid_controller(problem, *loop.gains)

    def slow_pi(f, g, m):
        acts = m.tick < 0.5
        integral = np.where(acts, m.integral + g.ki * loop.dt * loop.every * f.y_error, m.integral)
        command = np.where(acts or not loop.holds, g.kp * f.y_error + integral, m.command)
        return [command], [(m.tick + 1) % loop.every, integral, command]

    law = ec.Law(slow_pi, genes={"kp": (0, 1), "ki": (0, 1)}, memory={"tick": 0.0, "integral": 0.0, "command": 0.0})
    return law.bind(problem.traced.interface).controller(np.array(loop.gains[:2]))


def spec_of(metric):
    return getattr(ec, metric.kind)(metric.subject, **metric.options)


def findings(loop, **specs):
    problem = problem_of(loop, **specs)
    count = _SCENARIOS if loop.varied else None
    controller = controller_of(loop, problem)
    return ec.validate(problem, controller, scenarios=count, baselines=False, tolerances=False, threads=1).findings


def worst_value(metric, loop, paths):
    return max(true_value(metric, loop, path) for path in paths)


def compare_limits(loop, specs):
    """`specs` holds (kind, spec, true value, least limit). Each is required just below and just above its truth."""
    require = []
    for kind, spec, true, least in specs:
        below, above = np.minimum([true / (1 + GAP), max(true, least) * (1 + GAP)], 1e5 if kind == "Ms" else 1e300)
        require += [spec <= below, spec <= above]
    found = findings(loop, require=require)
    limited = [finding for finding in found if finding.kind == "requirement"]
    comparisons = []
    for (kind, _, true, least), below, above in zip(specs, limited[::2], limited[1::2], strict=False):
        error = below.value / true - 1 if least < true < np.inf and below.settled else None
        comparisons.append(
            Comparison(loop.seed, kind, below.met and true > least, not above.met and true < np.inf, error)
        )
    return comparisons, found


def failure_metric(loop):
    inner = inner_state(loop)
    return Metric("Peak", lambda s: abs(getattr(s.x, inner)), {}, 0.0)


def compare_failure(loop, paths):
    metric = failure_metric(loop)
    peak = worst_value(metric, loop, paths)

    def survives(threshold):
        found = findings(loop, fail=lambda s: metric.subject(s) > threshold, rank="cost")
        return all(finding.met for finding in found if finding.kind == "failure")

    return Comparison(loop.seed, "fail", survives(peak / (1 + GAP)), not survives(peak * (1 + GAP)))


def compare(seed, alone=None):
    """Stability, Ms, `fail` and each metric, on one loop. One in ten is unstable, and has only the first two compared.

    The most demanding spec of a problem sets how closely all are looked at, which could hide a fault of the others. So
    the kinds in `alone`, by default one in turn, are each judged in a problem of their own.
    """
    loop = truth.tuned(draw_loop(seed), is_stable=seed % 10 != 9)
    peak = truth.worst_peak_sensitivity(truth.linearisations(loop), loop.gains)
    paths = [truth.simulate(loop, p) for p in loop.scenarios] if peak < np.inf else []
    specs = [(m.kind, spec_of(m), worst_value(m, loop, paths), m.least_limit) for m in draw_metrics(loop) if paths]
    alone = [KINDS[seed // 10 % len(KINDS)]] if alone is None else alone
    together = [spec for spec in specs if spec[0] not in alone]
    comparisons, found = compare_limits(loop, [*together, ("Ms", ec.PeakSensitivity(), peak, 0.0)])
    is_called_stable = next(finding.met for finding in found if finding.kind == "stability")
    is_stable = peak < np.inf
    comparisons.append(Comparison(seed, "Stability", is_called_stable > is_stable, is_stable > is_called_stable))
    for spec in specs:
        comparisons += compare_limits(loop, [spec])[0] if spec[0] in alone else []
    return comparisons + ([compare_failure(loop, paths)] if paths else [])


class Push(NamedTuple):
    seed: int
    kind: str
    is_feasible: bool
    share: float  # the winner's true value, as a share of its limit


def push(seed):
    """Evolve against one limit, which a gentle controller just meets and the cost pulls beyond. None if it has none."""
    kind, loop = PUSHED[seed % len(PUSHED)], draw_loop(seed)
    if loop.every > 1 or loop.forcing == "pwm":  # no PID, and too slow to search
        return None
    loop = truth.tuned(loop)
    metric = failure_metric(loop) if kind == "fail" else draw_metrics(loop)[KINDS.index(kind)]
    if (peak := truth.worst_peak_sensitivity(truth.linearisations(loop), loop.gains)) > 5:
        return None
    limit = worst_value(metric, loop, [truth.simulate(loop, p) for p in loop.scenarios])
    if not metric.least_limit < limit < np.inf:
        return None
    require, fail = [ec.PeakSensitivity() <= max(3, 1.1 * peak)], None
    if kind == "fail":
        fail = lambda s: metric.subject(s) > limit  # noqa: E731
    else:
        require.append(spec_of(metric) <= limit)
    cost = ec.Chatter() if kind == "SettlingTime" else ec.IAE("y")
    problem = problem_of(loop, minimize=cost, require=require, fail=fail)
    family = ec.PID() if loop.gains.kd else ec.PI()
    result = ec.evolve(problem, family, seed=seed, generations=_GENERATIONS, threads=1)
    winner = with_gains(loop, Gains(**result.controller.genes))
    reached = worst_value(metric, winner, [truth.simulate(winner, p) for p in loop.scenarios])
    return Push(seed, kind, result.feasible, reached / limit)
