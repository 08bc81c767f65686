"""Start-up, compile and call times, and the memory of ten million episodes. Each is measured in a fresh process."""

import subprocess
import sys
import time

from evocontrol import registry

COMPILE = """
import time, numpy as np, casadi, evocontrol as ec
from evocontrol.engine import evaluate, cpu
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
assert ec.evaluate(problem, linear, gains.repeat({0}, axis=0), 10**7 // {0}).cost.size == 10**7
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if __import__("sys").platform == "darwin" else 2**10))
"""


def measured(code):
    return float(subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE).stdout)


def help_time():
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "evocontrol", "--help"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main():
    print("| What | Figure |\n|---|---|")
    print(f"| `evocontrol --help` | {sorted(help_time() for _ in range(5))[2]:.2f} s |")
    print(f"| A warm call: 16 episodes of 100 steps | {measured(CARTPOLE + WARM) * 1e6:.0f} µs |")
    for candidates in (1, 10**4, 10**6):
        megabytes = measured(CARTPOLE + MEMORY.format(candidates))
        print(f"| Peak memory: {candidates:,} candidates × {10**7 // candidates:,} scenarios | {megabytes:.0f} MB |")
    for name, entry in registry.PROBLEMS.items():
        code = COMPILE.format(name=name, module=entry.place.split(":")[0].split(".")[-1])
        print(f"| Trace and compile `{name}` | {min(measured(code) for _ in range(2)):.2f} s |", flush=True)


if __name__ == "__main__":
    main()
