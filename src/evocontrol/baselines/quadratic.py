"""LQR and LQG as a textbook has them: at one operating point, with no limits on the setpoint."""

from __future__ import annotations

from evocontrol.baselines.tuning import tuned
from evocontrol.controllers.controller import Controller
from evocontrol.errors import InputError
from evocontrol.model.features import plain_interface
from evocontrol.model.traced import TracedProblem
from evocontrol.synthesis.lqg import LQG
from evocontrol.synthesis.model import design_model
from evocontrol.synthesis.static import StaticGains


def lqg(problem: TracedProblem) -> Controller:
    recipe = LQG(design_model(problem, is_plain=True), has_extras=False)
    return tuned(problem, recipe.form, recipe.genes, recipe.choices)


def lqr(problem: TracedProblem) -> Controller:
    interface = plain_interface(problem.interface)
    static = StaticGains(problem, interface, has_delays=False)
    if not static.recipe.reads_every_state:
        raise InputError("it needs the whole state, which the sensors do not give")
    return tuned(problem, static.form, static.genes, static.choices)
