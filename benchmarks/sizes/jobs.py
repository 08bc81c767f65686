"""What is measured, and along which axis."""

from typing import NamedTuple


class Axis(NamedTuple):
    """`source` is a problem file's body, in which `n` is the size. `evolve` on it makes the run that jobs read."""

    unit: str
    sizes: tuple[int, ...]  # the last is ten times the one before
    source: str = "problem, family = chain(), pid()"
    generations: str = "3"


class Job(NamedTuple):
    """`command` follows `evocontrol`. Without one, `name` is a function of `calls`."""

    name: str
    axis: Axis
    command: str = ""


def _population(search, family):
    source = f"problem, family, search = chain(steps=50, rank='cost'), ec.{family}(), ec.{search}(population=n)"
    return Axis("candidates", (1_000, 10_000, 100_000), source, generations="2")


STATES = Axis("states", (2, 4, 40), "problem, family, search = chain(n), pid(n), ec.CMAES(population=32)")
WEIGHTS = Axis(
    "weights", (50, 500, 5_000), "problem, family, search = chain(steps=200), network(n), ec.CMAES(population=32)"
)
STEPS = Axis(
    "steps",
    (10_000, 100_000, 1_000_000),
    "problem, family, search = chain(steps=n, drawn=False), pid(), ec.CMAES(population=4)",
    generations="1",
)
FEWER_STEPS = STEPS._replace(sizes=(1_000, 10_000, 100_000))  # for the baselines' searches, which take minutes beyond
GENERATIONS = Axis(
    "generations", (10, 100, 1_000), "problem, family, search = chain(steps=100), pid(), ec.CMAES(population=32)", "{n}"
)
CANDIDATES = Axis("candidates", (1_000, 10_000, 100_000), "problem, family = chain(steps=100), pid()")
SCENARIOS = Axis("scenarios", (500, 5_000, 50_000))
ROWS = Axis("rows", (10_000, 100_000, 1_000_000))
LIMITS = Axis("limits", (1, 2, 20))
SECONDS = Axis("seconds", (1, 2, 20), "problem, family = chain(steps=1000), pid()")
RUNS = Axis("runs", (1, 10))  # the usual 50 take minutes, and have benchmarks of their own

EVOLVE = "evolve problem.py --generations {generations} --no-report --out run"
_VALIDATE = "validate run --scenarios 100"
_REPORT = "report run"
_EXPORT = "export run --to c --out firmware"
_WATCH = "watch run --save run.gif --seconds 1"

JOBS = [
    *(Job("evolve", axis, EVOLVE) for axis in (STATES, WEIGHTS, STEPS, GENERATIONS)),
    Job("evolve, CMA-ES", _population("CMAES", "Linear"), EVOLVE),
    Job("evolve, microbial", _population("Microbial", "Linear"), EVOLVE),
    Job("evolve, NEAT", _population("NEAT", "Network"), EVOLVE),
    Job("evolve, GP", _population("GP", "Formula"), EVOLVE),
    *(Job("validate", axis, _VALIDATE) for axis in (STATES, WEIGHTS, FEWER_STEPS)),
    Job("validate, verdict only", STEPS, "validate run --no-baselines --no-tolerances"),
    Job("validate, verdict only", SCENARIOS, "validate run --scenarios {n} --no-baselines --no-tolerances"),
    *(Job("report", axis, _REPORT) for axis in (STATES, WEIGHTS, STEPS)),
    *(Job("export", axis, _EXPORT) for axis in (STATES, WEIGHTS)),
    *(Job("watch --save", axis, _WATCH) for axis in (STATES, STEPS)),
    Job("watch --save", SECONDS, "watch run --save run.gif --seconds {n}"),
    Job("tune", ROWS, "tune log.csv --no-report --out tuned"),
    Job("sweep", LIMITS, "sweep problem.py Peak {limits} --generations 3 --no-report --out swept"),
    Job("study arm", RUNS, "study arm --runs {n} --out arm"),
    Job("study pendulum", RUNS, "study pendulum --runs {n} --out pendulum"),
    Job("Problem", STATES),
    *(Job("evaluate", axis) for axis in (STATES, WEIGHTS, STEPS, CANDIDATES, SCENARIOS)),
    *(Job("simulate", axis) for axis in (STATES, STEPS)),
    *(Job("margins", axis) for axis in (STATES, SCENARIOS)),
    Job("load", WEIGHTS),
    *(Job("step", axis) for axis in (STATES, WEIGHTS)),
]

_TINY = STATES._replace(sizes=(2, 4, 6))
QUICK = [Job("evolve", _TINY, EVOLVE), Job("export", _TINY, _EXPORT), Job("step", _TINY)]
