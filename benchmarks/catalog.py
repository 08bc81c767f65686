"""The benchmarks, in the order in which they run."""

NAMES = [
    "specs",
    "differential",
    "plain",
    "unaided",
    "swing",
    "example_plants",
    "diagrams",
    "engine",
    "gradient",
    "stopping",
    "latency",
    "commands",
    "peers",
    "python_control",
    "sizes",
    "neat_breeding",
    "neat_solving",
    "double_pole",
    "pendulum_study",
    "arm_study",
    "baselines",
    "embedded",
    "tune",
    "rigs",
    "fitting",
    "scaling",
    "cmaes",
    "formulas",
    "gym_tasks",
]
_FOLDERS = "engine", "gradient", "stopping", "peers", "plain", "sizes", "rigs", "fitting"
MODULES = {name: f"benchmarks.{name}" + ".main" * (name in _FOLDERS) for name in NAMES}
WITH_JAX = "engine", "gradient"  # these run in the interpreter that has JAX
