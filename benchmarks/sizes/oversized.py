"""For each row of docs/limits.md, a request of size `n`. `python -m benchmarks.sizes.oversized WHAT N` makes one."""

import sys
import zipfile
from pathlib import Path

import numpy as np

import evocontrol as ec


def _lag(t, x, u, p):
    return [u.heat - x.level]


def _problem(f=_lag, steps=10, delay=0, picture=None, **options):
    plant = ec.Plant(f, states={"level": ec.Uniform(0, 1)}, inputs={"heat": ec.Actuator(delay=delay)}, picture=picture)
    return ec.Problem(plant, dt=1, duration=steps, setpoints={"level": 1.0}, minimize=ec.IAE("level"), **options)


def _loop(**options):
    problem = _problem(**options)
    return problem, ec.pid_controller(problem, kp=0.1, ki=0.1)


def _operations(n):
    def f(t, x, u, p):
        value = x.level
        for _ in range(n):
            value = value * u.heat
        return [value]

    _problem(f)


def _paths(n):
    def f(t, x, u, p):
        name = ""
        for i in range((n - 1).bit_length()):
            name += "a" if np.sin((i + 1) * x.level) > 0 else "b"
        return [u.heat * name.count("a")]

    _problem(f)


def _conditions(n):
    def f(t, x, u, p):
        for i in range(n):
            if np.sin((i + 1) * x.level) > 0:
                return [u.heat * i]
        return [u.heat]

    _problem(f)


def _table(n):
    points = np.arange(min(n, 20_000_000), dtype=float)
    _problem(lambda t, x, u, p: [u.heat - np.interp(x.level, points, points)])


def _matrix(n):
    rows = min(n, 200)
    _problem(lambda t, x, u, p: [np.linalg.solve(np.eye(rows) + x.level, np.ones(rows))[0]])


def _picture(n):
    _problem(picture=lambda s: [ec.Shape.line(*((i, s.x.level) for i in range(n)))])


def _recorded(n):
    states = n // 10_000_000 + 1
    plant = ec.Plant(
        lambda t, x, u, p: [u.heat] * len(x), states=[f"x{i}" for i in range(min(states, 200))], inputs=["heat"]
    )
    problem = ec.Problem(plant, dt=1, duration=10_000_000, setpoints={"x0": 1.0}, minimize=ec.IAE("x0"))
    ec.simulate(problem, ec.pid_controller(problem, kp=0.1))


def _power_law(n):
    problem = _problem(features=lambda y, r: {f"f{i}": y.level + i for i in range(min(n // 200 + 1, 2000))})
    ec.gene_names(problem, ec.PowerLaw(200, seeded=False))


def _environment(readings=1, options=2):
    import gymnasium

    class Wide(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(-1, 1, (readings,))
        action_space = gymnasium.spaces.Discrete(options)

    ec.Environment(Wide)


def _file(megabytes):
    with Path("log.csv").open("wb") as file:
        file.truncate(min(megabytes, 10_000) * 2**20)  # a hole, which takes no room on the disk
    ec.tune("log.csv")


def _packed(megabytes):
    with zipfile.ZipFile("log.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "")
        book.getinfo("xl/workbook.xml").file_size = megabytes * 2**20
    ec.tune("log.xlsx")


def _columns(n):
    Path("log.csv").write_text((",".join(["1"] * min(n, 200_000)) + "\n") * 30)
    ec.tune("log.csv")


def _cells(n):
    import openpyxl

    book, rows = openpyxl.Workbook(), min(n // 1000 + 1, 2**20)
    book.active["A1"] = "time"
    book.active.cell(rows, 1000, 1)
    book.save("log.xlsx")
    ec.tune("log.xlsx")


def _matlab(n):
    from scipy.io import savemat

    savemat("log.mat", {"signals": np.zeros((min(n, 100_000_000) // 10 + 1, 10), np.uint8)}, do_compression=True)
    ec.tune("log.mat")


def _nested(n):
    from scipy.io import savemat

    value = np.arange(30.0)
    for _ in range(min(n, 100)):
        value = {"inner": value}
    savemat("log.mat", value)
    ec.tune("log.mat")


def _preamble(n):
    Path("log.csv").write_text("a remark\n" * n + "".join(f"{row},{row // 20},{row}\n" for row in range(2 * n)))
    ec.tune("log.csv")


def _step_test(rows=30):
    times = np.arange(float(rows))
    return {"time": times, "heat": 1.0 * (times > 5), "level": 1 - np.exp(-np.maximum(times - 6, 0) / 4)}


def _tuned(outputs=1, inputs=1):
    times, heat, level = _step_test().values()
    inputs, outputs = min(inputs, 12), min(outputs, 12)  # an array that is wider than long is read as rows of signals
    log = np.column_stack([times, *[heat] * inputs, *[level] * outputs])
    first_output = 2 + inputs
    ec.tune(log, time=1, input=list(range(2, first_output)), output=list(range(first_output, log.shape[1] + 1)))


def _fitted(logs, unknowns=1):
    params = {f"gain{i}": ec.Uniform(0, 2) for i in range(min(unknowns, 3000))}
    plant = ec.Plant(lambda t, x, u, p: [p.gain0 * u.heat - x.level], states=["level"], inputs=["heat"], params=params)
    ec.fit(plant, logs)


def _gap(n):
    log = _step_test()
    log["time"][15:] += n
    _fitted(log)


def _slow_sensor(n):
    plant = ec.Plant(_lag, states=["level"], inputs=["heat"], sensors={"level": ec.Sensor(sample_time=n)})
    ec.Problem(plant, dt=1, duration=10)


def _diagram(blocks):
    """`blocks(b, signal)` gives the signals that are summed to make the input."""
    ec.gene_names(_problem(), ec.Diagram(lambda f, b: [sum(blocks(b, f.level))]))


def _rates(n):
    slower = min(int(n**0.5) + 1, 999)
    _diagram(lambda b, signal: [b.gain(f"every {every}", signal, every=every) for every in (slower, slower + 1)])


def _study(n):
    from evocontrol.studies import arm

    arm.run(n)


def _sweep(n):
    ec.sweep(_problem(require=[ec.Peak("level") <= 2]), "Peak", range(2, n + 2))


# A request whose own data would pass the cap is cut to the size that a user could hold.
REQUESTS = {
    "Steps in an episode": lambda n: _problem(steps=n),
    "Steps of dead time": lambda n: ec.simulate(*_loop(delay=n)),
    "Integration steps in a control step": lambda n: _problem(substeps=n),
    "Steps after which all sensors sample together": _slow_sensor,
    "Points in a picture": _picture,
    "Operations": _operations,
    "Paths": _paths,
    "Conditions along one path": _conditions,
    "Points in a table": _table,
    "Rows of a matrix of signals to solve": _matrix,
    "Weights of an `MLP`": lambda n: ec.evolve(
        _problem(), ec.MLP((n // 5 + 1,), features=_problem().traced.interface.features), generations=1
    ),
    "Order of a `Polynomial`": lambda n: ec.Polynomial(order=n),
    "Order of a `Compensator`": lambda n: ec.Compensator(order=n),
    "Terms of a `PowerLaw`": lambda n: ec.PowerLaw(terms=n),
    "Genes of a `PowerLaw`": _power_law,
    "Activations of a `Network`": lambda n: ec.NetworkSpace(
        1, 1, activations=[lambda z, k=k: k * z for k in range(min(n, 2000))]
    ),
    "Nodes of a `Formula`": lambda n: ec.Formula(max_size=n),
    "Memories of a `Formula`": lambda n: ec.Formula(memory=n),
    "Blocks": lambda n: _diagram(lambda b, signal: [b.gain(f"gain {i}", signal) for i in range(n)]),
    "Steps after which all its rates come round together": _rates,
    "Points of a schedule or a table": lambda n: _diagram(lambda b, signal: [b.table("table", signal, range(n))]),
    "Steps of its own by which a block delays": lambda n: _diagram(lambda b, signal: [b.delay("wait", signal, n)]),
    "Weights of an `mlp` block": lambda n: _diagram(lambda b, signal: [b.mlp("net", [signal], hidden=n // 3 + 1)]),
    "Candidates × genes": lambda n: ec.CMAES(population=n // 100 + 1).start([(0, 1)] * 100),
    "Genes of `CMAES(diagonal=False)`": lambda n: ec.CMAES(diagonal=False).start([(0, 1)] * min(n, 100_000)),
    "Population of `NEAT`": lambda n: ec.NEAT(population=n),
    "Hidden nodes that `NEAT` starts with": lambda n: ec.NEAT(initial_hidden=n),
    "Inputs, or outputs, of a `NetworkSpace`": lambda n: ec.NetworkSpace(inputs=n, outputs=1),
    "Candidates × scenarios": lambda n: ec.evaluate(
        _problem(), ec.Linear(), np.zeros((10_000, 3)), scenarios=n // 10_000 + 1
    ),
    "Steps × signals that `simulate` records": _recorded,
    "Scenarios × frequencies × inputs² of `loop_response`": lambda n: ec.loop_response(
        *_loop(), [{}] * 1000, np.broadcast_to(1.0, n // 1000 + 1)
    ),
    "Scenarios of `validate`": lambda n: ec.validate(*_loop(), scenarios=n),
    "Limits of a `sweep`": _sweep,
    "Runs of a study": _study,
    "Seconds of a GIF": lambda n: ec.view.save_gif(*_loop(), "run.gif", seconds=n),
    "Threads": lambda n: ec.evolve(_problem(), threads=n, generations=1),
    "Readings, or inputs": lambda n: _environment(readings=n),
    "Options of a discrete action": lambda n: _environment(options=n),
    "Megabytes": _file,
    "Megabytes of a workbook, unpacked": _packed,
    "Columns of a log": _columns,
    "Lines above a log's table": _preamble,
    "Cells of a sheet": _cells,
    "Numbers in a .mat file": _matlab,
    "Depth of its structs and cells": _nested,
    "Loops": lambda n: _tuned(outputs=n, inputs=n),
    "Inputs and measured disturbances": lambda n: _tuned(inputs=n),
    "Logs": lambda n: _fitted([_step_test()] * n),
    "Unknowns, with each log's start states": lambda n: _fitted(_step_test(), unknowns=n),
    "Sample times in the gaps of the logs": _gap,
}


def refusal(what, n):
    """The message, or nothing if the request was accepted."""
    try:
        REQUESTS[what](n)
    except ec.InputError as error:
        return str(error)
    return ""


if __name__ == "__main__":
    print(refusal(sys.argv[1], int(sys.argv[2])), end="")
