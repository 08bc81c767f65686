"""The built-in families, searches and problems by name. Each is imported only when it is used."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import Any, NamedTuple

from evocontrol.errors import unknown_name


class Builtin(NamedTuple):
    place: str  # module:attribute, within the package
    summary: str


FAMILIES = {
    "auto": Builtin("controllers.auto:Auto", "Whichever kind of law does the job most simply"),
    "linear": Builtin("controllers.linear:Linear", "A weighted sum of the features"),
    "polynomial": Builtin("controllers.polynomial:Polynomial", "A polynomial in each feature"),
    "power-law": Builtin("controllers.power_law:PowerLaw", "A sum of products of signed powers"),
    "pi": Builtin("controllers.pid:PI", "Proportional and integral action, with anti-windup"),
    "pid": Builtin("controllers.pid:PID", "PI with a filtered derivative and a setpoint weight"),
    "diagram": Builtin("controllers.diagram:Diagram", "Blocks such as PIDs and filters, joined in Python; or --start"),
    "compensator": Builtin("controllers.compensator:Compensator", "A linear law with memory"),
    "state-feedback": Builtin(
        "controllers.regulators.state_feedback:StateFeedback", "LQR with rates, integrals and limits"
    ),
    "observer": Builtin("controllers.regulators.observer:Observer", "State feedback on a Kalman filter"),
    "hand-over": Builtin("controllers.regulators.hand_over:HandOver", "A network that hands over to state feedback"),
    "mlp": Builtin("controllers.mlp:MLP", "A layered neural network, recurrent on request"),
    "network": Builtin("controllers.network:Network", "A neural network whose shape NEAT grows"),
    "formula": Builtin("controllers.formula:Formula", "A short formula whose form is discovered"),
}
SEARCHES = {
    "hybrid": Builtin("search.hybrid:Hybrid", "CMA-ES with gradient steps, the default for fixed genes"),
    "cmaes": Builtin("search.cmaes:CMAES", "CMA-ES with restarts, and nothing else"),
    "microbial": Builtin("search.microbial:Microbial", "The microbial genetic algorithm, likewise"),
    "neat": Builtin("search.neat:NEAT", "NeuroEvolution of Augmenting Topologies, for networks"),
    "gp": Builtin("search.gp:GP", "Genetic programming, for formulas"),
}
PROBLEMS = {
    "arm": Builtin("problems.arm:arm", "Move a mass to a target in the least time, over 8 cases"),
    "arm-noisy": Builtin("problems.arm:arm_noisy", "The arm, with noise on its sensors and actuator"),
    "cartpole": Builtin("problems.cartpole:cartpole", "Balance a rod on a cart for 120 s"),
    "cartpole-pushed": Builtin("problems.cartpole:cartpole_pushed", "The cart-pole, pushed every 2 s"),
    "double-pole": Builtin("problems.double_pole:double_pole", "Balance two poles on one cart"),
    "double-pole-no-velocity": Builtin("problems.double_pole:no_velocity", "Two poles, from positions alone"),
    "servo": Builtin("problems.servo:servo", "Position a DC motor with friction, delay and an encoder"),
    "process": Builtin("problems.process:process", "Reject a load on two lags with dead time"),
    "swing-up": Builtin("problems.swing_up:swing_up", "Swing a rod up on a short track, and hold it"),
    "furuta": Builtin("problems.furuta:furuta", "Swing up a rotary pendulum from two encoders"),
    "two-mass-spring": Builtin("problems.two_mass_spring:two_mass_spring", "Settle two masses on a spring"),
}


def _entry(kind: str, name: str, table: dict[str, Builtin]) -> Any:
    key = str(name).lower().replace("_", "-")
    if key not in table:
        raise unknown_name(kind, name, table)
    return resolve_name(f"evocontrol.{table[key].place}")


def family_class(name: str) -> Any:
    return _entry("family", name, FAMILIES)


def search_class(name: str) -> Any:
    return _entry("search", name, SEARCHES)


def builtin(name: str) -> Any:
    """A built-in problem with its usual family and search: `problem, family, search = builtin("arm")`."""
    return _entry("problem", name, PROBLEMS)()
