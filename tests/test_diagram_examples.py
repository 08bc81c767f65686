"""The diagrams among the examples: they are short, start sound, and take over smoothly."""

import inspect
from functools import cache

import numpy as np
import pytest

import evocontrol as ec
from benchmarks.diagrams import HELD_AT, NAMES, drive_law, inputs_after_the_episode
from benchmarks.runs import example
from evocontrol.run.survey import PlantSurvey


@cache
def first_guess(name):
    """The example's problem, and the controller that its search starts from."""
    given = example(name)
    survey = PlantSurvey(given["problem"].traced)
    form = given["family"].bind(survey.problem.interface, survey)
    return given["problem"], form.controller(ec.Space(form.space(survey)).guess())


@pytest.mark.parametrize("name", NAMES)
def test_a_short_diagram_with_no_ranges_starts_stable(name):
    family = example(name)["family"]
    assert (
        len(inspect.getsourcelines(family.fn)[0]) < 15 and not family.bind(first_guess(name)[0].traced.interface).stated
    )
    assert ec.margins(*first_guess(name)).stable.all()


@pytest.mark.parametrize("name", NAMES)
def test_a_hand_over_moves_the_inputs_no_more_than_they_move_anyway(name):
    taken, left = (inputs_after_the_episode(*first_guess(name), HELD_AT.get(name, {}), each) for each in (True, False))
    assert taken[0] == pytest.approx(0, abs=1e-9)
    assert np.abs(taken).max() < 1.5 * np.abs(left).max()


def test_the_drive_is_the_law_that_is_written_by_hand():
    problem, controller = first_guess("servo_drive")
    by_hand = ec.make_controller(problem, drive_law(controller.genes), controller.genes)
    walks = np.random.default_rng(0).normal(0, [0.5, 2e-4, 0.02], (500, 3)).cumsum(axis=0)
    controller.reset()
    ours, theirs = (np.ravel([each.act(row) for row in walks - walks[0]]) for each in (controller, by_hand))
    assert ours == pytest.approx(theirs, abs=1e-9) and 0 < np.mean(np.abs(ours) == 48) < 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lane_keeping", "distillation"])
def test_an_example_meets_its_specs(name):
    given = example(name)
    assert ec.evolve(given["problem"], given["family"], seed=0, threads=1).feasible
