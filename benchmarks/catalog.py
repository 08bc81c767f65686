"""The benchmarks, in the order in which they run."""

NAMES = [
    "specs",
    "differential",
    "plain",
    "swing",
    "example_plants",
    "engine",
    "latency",
    "commands",
    "peers",
    "sizes",
    "neat_breeding",
    "neat_solving",
    "double_pole",
    "pendulum_study",
    "arm_study",
    "baselines",
    "embedded",
    "tune",
    "scaling",
    "cmaes",
    "formulas",
    "gym_tasks",
]
MODULES = {name: f"benchmarks.{name}" + ".main" * (name in ("engine", "peers", "plain", "sizes")) for name in NAMES}
