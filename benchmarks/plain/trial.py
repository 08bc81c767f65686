"""The process of one run, which main.py starts. It takes its settings and gives its outcome as JSON."""

import json
import sys
import time

import evocontrol as ec
from benchmarks.plain.catalog import problems


def trial(name, seed, family, cap, set_aside):
    """The run's outcome. The cap is looked at after each generation, and the verdict comes on top of it."""
    problem = problems(set_aside)[name]()
    family = family and eval(family, {public: getattr(ec, public) for public in ec.__all__})
    result = ec.evolve(problem, family, seed=seed, threads=1, callback=lambda _: time.process_time() > cap)
    return {
        "feasible": bool(result.feasible),
        "cost": float(result.cost),
        "generations": len(result.history),
        "family": result.controller.design.family,
        "missed": "; ".join(finding.label for finding in result.validation.missed),
    }


if __name__ == "__main__":
    print(json.dumps(trial(**json.loads(sys.argv[1]))))
