"""The cascaded tanks of Schoukens and Noël, fitted by `fit` and by a SciPy script.

    python -m benchmarks.fitting.tanks dataBenchmark.csv [SEEDS]

The file has the columns uEst, uVal, yEst and yVal, with a row every 4 s. It is not part of this project. Both sides fit
the same model to the first record, from the same wide ranges, and then the start of the second to its first 50 rows.
Each is timed as a whole process.
"""

import math
import resource
import sys
import types

import numpy as np

TOP = 10.0
SAMPLE_TIME = 4.0
RUN_OFF = 3.0  # seconds
START_ROWS = 50
GOAL = 0.24  # the RMS error on the second record
MOST_STARTS = 8
RATES = "pump", "upper_outlet", "lower_inlet", "lower_outlet"
RANGES = {
    **dict.fromkeys(RATES, (0.005, 0.5)),
    **dict.fromkeys(("upper_leak", "leak_inlet", "lower_leak"), (-0.05, 0.05)),
    "spill": (0, 3),
    "offset": (-2, 2),
}


def tanks(t, x, u, p):
    """Square-root outflows with linear corrections. A share of what the upper tank spills runs into the lower."""
    upper, lower = min(max(x.upper, 0), TOP), min(max(x.lower, 0), TOP)
    filling = p.pump * u.pump - p.upper_outlet * math.sqrt(upper) - p.upper_leak * upper
    # What stands above the brim runs off within a sample.
    spilled, lost = max(x.upper - TOP, 0) / RUN_OFF, max(x.lower - TOP, 0) / RUN_OFF
    inflow = p.lower_inlet * math.sqrt(upper) + p.leak_inlet * upper + p.spill * spilled
    return [filling - spilled, inflow - p.lower_outlet * math.sqrt(lower) - p.lower_leak * lower - lost]


def level(t, x, p):
    return min(x.lower + p.offset, TOP)


def with_fit(path, seed):
    import evocontrol as ec

    plant = ec.Plant(
        tanks,
        states={"upper": ec.Uniform(0, TOP), "lower": ec.Uniform(0, TOP)},
        inputs=["pump"],
        sensors={"level": ec.Sensor(level)},
        params={name: (ec.LogUniform if name in RATES else ec.Uniform)(*ends) for name, ends in RANGES.items()},
    )
    fitted = ec.fit(plant, path, {"pump": "uEst", "level": "yEst"}, SAMPLE_TIME, seed=seed)
    second = fitted.predict(path, {"pump": "uVal", "level": "yVal"}, start_rows=START_ROWS)["level"]
    return fitted.sensors["level"].rms_error, rms(second - records(path)[3])


def with_scipy(path, seed):
    """From random starts, until one reaches the goal. To know that it sees the second record, which `fit` may not."""
    from scipy.optimize import least_squares

    first_input, second_input, first, second = records(path)
    low, high = np.transpose([*RANGES.values(), (0, TOP), (0, TOP)])
    low[: len(RATES)], high[: len(RATES)] = np.log(low[: len(RATES)]), np.log(high[: len(RATES)])
    x, u = types.SimpleNamespace(), types.SimpleNamespace()

    def simulate(values, inputs):
        """By the midpoint rule on plain floats, which is several times quicker than solve_ivp or arrays."""
        *params, upper, lower = [*np.exp(values[: len(RATES)]).tolist(), *values[len(RATES) :].tolist()]
        p, levels = types.SimpleNamespace(**dict(zip(RANGES, params, strict=True))), []
        for u.pump in inputs.tolist():
            x.upper, x.lower = upper, lower
            levels.append(level(0, x, p))
            a, b = tanks(0, x, u, p)
            x.upper, x.lower = upper + a * SAMPLE_TIME / 2, lower + b * SAMPLE_TIME / 2
            a, b = tanks(0, x, u, p)
            upper, lower = upper + a * SAMPLE_TIME, lower + b * SAMPLE_TIME
        return np.array(levels)

    def solved(errors, start, bounds):
        return least_squares(errors, start, bounds=bounds, x_scale=bounds[1] - bounds[0], ftol=1e-4, max_nfev=80)

    def attempt(start):
        found = solved(lambda values: simulate(values, first_input) - first, start, (low, high))
        params, early = found.x[:-2], slice(START_ROWS)
        start = solved(
            lambda own: simulate(np.r_[params, own], second_input[early]) - second[early],
            found.x[-2:],
            (low[-2:], high[-2:]),
        )
        return rms(found.fun), rms(simulate(np.r_[params, start.x], second_input) - second)

    rng = np.random.default_rng(seed)
    found = []
    while len(found) < MOST_STARTS and not (found and found[-1][1] <= GOAL):
        found.append(attempt(rng.uniform(low, high)))
    return min(found, key=lambda errors: errors[1])


def records(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(4), unpack=True)


def rms(errors):
    return float(np.sqrt(np.mean(errors**2)))


def race(path, seeds):
    from benchmarks.table import Table, typical
    from benchmarks.timing import python

    def cpu_seconds():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def one(side, seed):
        before = cpu_seconds()
        output, _ = python("-c", f"from {__spec__.name} import {side}; print(*{side}({path!r}, {seed}))")
        return *map(float, output.split()), cpu_seconds() - before

    rows = []
    for title, side in (("`fit`", "with_fit"), ("SciPy's `least_squares`", "with_scipy")):
        first, second, seconds = zip(*(one(side, seed) for seed in range(seeds)), strict=True)
        rows.append([title, typical(first, ".3f"), typical(second, ".3f"), typical(seconds)])
    return Table("fit-tanks", ["Fitted by", "RMS error, first record", "Second record", "CPU seconds"], rows)


if __name__ == "__main__":
    print(race(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 5).grid())
