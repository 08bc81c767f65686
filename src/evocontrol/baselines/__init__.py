"""Classical designs to compare with or to start from. Each is an ordinary controller on the default features."""

from __future__ import annotations

from functools import lru_cache

from evocontrol.blas import one_thread
from evocontrol.controllers.controller import Controller, Design
from evocontrol.errors import InputError, unknown_name
from evocontrol.model.problem import Problem, traced
from evocontrol.model.traced import TracedProblem

NAMES = {
    "simc-pi": "SIMC PI",
    "simc": "SIMC PID",
    "simc-tuned": "SIMC PID (tuned)",
    "amigo-pi": "AMIGO PI",
    "amigo": "AMIGO PID",
    "ziegler-nichols-pi": "Ziegler-Nichols PI",
    "ziegler-nichols": "Ziegler-Nichols PID",
    "lqr": "LQR",
    "lqg": "LQG",
}


def baseline(problem: Problem | TracedProblem, name: str) -> Controller:
    """A classical design for the nominal plant at its target. Where it does not apply, the error says why.

    `name` is "simc", "amigo" or "ziegler-nichols" (each also with "-pi"), "simc-tuned", "lqr" or "lqg".
    """
    key = str(name).lower().replace("_", "-")
    if key not in NAMES:
        raise unknown_name("baseline", name, NAMES)
    found = attempt(traced(problem), key)
    if isinstance(found, str):
        raise InputError(f"{NAMES[key]} does not apply to this problem: {found}.")
    return Controller(found)


@lru_cache(maxsize=64)
def attempt(problem: TracedProblem, name: str) -> Design | str:
    """The design, or the reason why there is none."""
    # These import SciPy, which a run that wants no baseline should not wait for.
    from evocontrol.baselines import amigo, quadratic, rules, simc, ziegler_nichols
    from evocontrol.linear.default_margin import with_defaults, without_blocks

    tuned = {"lqr": quadratic.lqr, "lqg": quadratic.lqg, "simc-tuned": rules.tuned_simc}
    by_rule = {"simc": simc.gains, "amigo": amigo.gains, "ziegler-nichols": ziegler_nichols.gains}
    try:
        with one_thread():
            problem = without_blocks(problem)
            if name in tuned:
                return tuned[name](with_defaults(problem)).design
            return rules.by_rule(problem, by_rule[name.removesuffix("-pi")], not name.endswith("-pi")).design
    except InputError as reason:
        return str(reason)
