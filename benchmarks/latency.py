"""Start-up, compile and call times, and the memory of ten million episodes. Each is measured in a fresh process."""

from statistics import median

from benchmarks.table import Table
from benchmarks.timing import evocontrol, python
from evocontrol import registry

COMPILE = """
import time, numpy as np, casadi, evocontrol as ec
from evocontrol.engine.backends import cpu
from evocontrol.engine import evaluate
import evocontrol.problems.{module}
linear = ec.Linear()
began = time.perf_counter()
problem = ec.builtin({name!r}).problem
ec.evaluate(problem, linear, np.zeros((32, len(ec.gene_names(problem, linear)))), [{{}}], precision="float32")
total = time.perf_counter() - began
began = time.perf_counter()
ec.evaluate(problem, linear, np.zeros((32, len(ec.gene_names(problem, linear)))), [{{}}], precision="float32")
print(total - (time.perf_counter() - began))
"""
CARTPOLE = """
import resource, timeit, numpy as np, evocontrol as ec
from evocontrol.problems import cartpole
problem, linear, gains = cartpole.problem(duration=2), ec.Linear(), np.array([[20.0, 50, -15, 3]])
"""
WARM = """
assert (ec.evaluate(problem, linear, gains, 16).steps == 100).all()
print(np.median(timeit.repeat(lambda: ec.evaluate(problem, linear, gains, 16), number=100, repeat=20)) / 100)
"""
MEMORY = """
assert ec.evaluate(problem, linear, gains.repeat({0}, axis=0), {1} // {0}).cost.size == {1}
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if __import__("sys").platform == "darwin" else 2**10))
"""


def measured(code):
    return float(python("-c", code)[0])


def compiling(name):
    module = registry.PROBLEMS[name].place.split(":")[0].split(".")[-1]
    return min(measured(COMPILE.format(name=name, module=module)) for _ in range(2))


def tables(quick):
    helping = median(evocontrol("--help")[1] for _ in range(5))
    compiles = {name: compiling(name) for name in list(registry.PROBLEMS)[: 1 if quick else None]}
    slowest, episodes = max(compiles, key=compiles.get), 10**3 if quick else 10**7
    megabytes = [measured(CARTPOLE + MEMORY.format(count, episodes)) for count in (1, episodes // 1000, episodes // 10)]
    rows = [
        ["`evocontrol --help`", f"{helping:.2f} s"],
        [
            "Tracing and compiling a built-in problem, without imports",
            f"{min(compiles.values()):.2f} to {compiles[slowest]:.2f} s (`{slowest}`)",
        ],
        ["A warm `evaluate` of 16 episodes of 100 steps", f"{measured(CARTPOLE + WARM) * 1e6:.0f} µs"],
        [f"Peak memory for {episodes:,} episodes, in three shapes", f"{min(megabytes):.0f} to {max(megabytes):.0f} MB"],
    ]
    yield Table("latency", ["What", "Figure"], rows)
