"""First guesses for a diagram's genes, from the linearised plant: filters, then loops from the inside out, and then
feed-forward."""

from __future__ import annotations

from evocontrol.controllers.diagram.form import DiagramForm
from evocontrol.controllers.diagram.ranges import FirstGuess
from evocontrol.linear.target import target
from evocontrol.model.traced import TracedProblem
from evocontrol.run.first_guess.feed_forward import fitted_feed_forward
from evocontrol.run.first_guess.filters import filter_times, notches
from evocontrol.run.first_guess.loops import LoopClosing
from evocontrol.run.first_guess.trials import Trials


def first_guess(problem: TracedProblem, form: DiagramForm) -> FirstGuess:
    if (aim := target(problem)) is None:
        return FirstGuess()
    trials = Trials(aim, form)
    closing = LoopClosing(trials, notches(trials))
    starts = closing.starts | filter_times(trials, closing.crossovers)
    return FirstGuess(starts | fitted_feed_forward(trials, starts), closing.centres)
