"""Each figure is read back from its axes, and set against the data that it claims to show."""

import dataclasses

import control
import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import evocontrol as ec
from evocontrol import view
from evocontrol.linear.frequency import LoopResponse
from evocontrol.validation.findings import FailureMap


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata().T


def band(ax, label):
    return next(area for area in ax.collections if area.get_label() == label).get_paths()[0].vertices.T


def fixed(problem, law):
    """A run whose controller is this law of the features."""
    return ec.evolve(problem, ec.Law(lambda f, g, m: [law(f)], genes={"unused": (0, 1)}), generations=1)


def test_without_axes_a_figure_makes_its_own_and_leaves_the_settings(result):
    before = dict(matplotlib.rcParams)
    ax = view.plot_progress(result)
    assert ax.figure is pyplot.gcf()
    pyplot.close()
    assert {**matplotlib.rcParams} == before
    assert line(ax, "champion").tolist() == [
        [r.evaluations for r in result.history],
        [r.champion for r in result.history],
    ]


def test_a_trajectory_has_its_name_unit_and_setpoint(result, ax):
    run = ec.simulate(result.problem, result.controller)
    assert view.plot_trajectory(result.problem, run, ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("time (s)", "position (m)")
    np.testing.assert_array_equal(line(ax, "position"), [run.t, run.x.position])
    np.testing.assert_array_equal(line(ax, "setpoint")[1], run.r.position)


def test_steps_of_different_sizes_are_shown_as_shares(result, ax):
    view.plot_response(result, ax=ax)
    assert ax.get_ylabel() == "position (% of step)"
    worst = ec.simulate(result.problem, result.controller, result.validation.worst)
    t, shares = line(ax, "worst")
    np.testing.assert_allclose(shares, np.interp(t, worst.t, 100 * worst.x.position / worst.r.position), atol=0.01)


def test_bands_are_the_quantiles_of_the_scenarios(ax):
    plant = ec.Plant(lambda t, x, u, p: [p.rate + u.f], states=["a"], inputs=["f"], params={"rate": ec.Uniform(0, 1)})
    view.plot_response(fixed(ec.Problem(plant, dt=0.1, duration=10, minimize=ec.IAE("a")), lambda f: 0 * f.a), ax=ax)
    for label, ends, room in (("all", [0, 10], 0.3), ("90%", [0.5, 9.5], 0.45)):
        t, values = band(ax, label)
        np.testing.assert_allclose([values[t == 10].min(), values[t == 10].max()], ends, atol=room)
    assert line(ax, "median")[1, -1] == pytest.approx(5, abs=1)


def test_a_spike_of_one_step_in_a_long_episode_is_drawn(ax):
    load = ec.Pulses(1000.0, every=77.777, width=0.001)
    plant = ec.Plant(
        lambda t, x, u, p: [p.load + u.f], states=["a"], inputs=["f"], params={"load": load}, discrete=True
    )
    view.plot_response(fixed(ec.Problem(plant, dt=0.001, duration=100, minimize=ec.IAE("a")), lambda f: 0 * f.a), ax=ax)
    t, values = line(ax, "response")
    assert len(t) < 1000
    assert (t[values.argmax()], values.max()) == pytest.approx((77.778, 1000))


def test_bode_and_nyquist_plots_agree_with_python_control(ax):
    loop, frequencies = control.tf([2], [1, 3, 2, 0]), np.geomspace(0.01, 100, 700)
    gain = loop(1j * frequencies)
    response = LoopResponse(frequencies, gain[None, :, None, None])
    _, phase_margin, room, _, crossover, _ = control.stability_margins(loop)

    shown, decibels = line(view.plot_gain(response, ax), "loop")
    assert np.interp(0, decibels[::-1], shown[::-1]) == pytest.approx(crossover, rel=1e-3)
    assert line(ax, "sensitivity")[1].max() == pytest.approx(-20 * np.log10(room), abs=0.01)
    ax.clear()
    assert np.interp(crossover, *line(view.plot_phase(response, ax), "loop")) == pytest.approx(
        phase_margin - 180, abs=0.1
    )
    ax.clear()
    x, y = line(view.plot_nyquist(response, ax), f"radius {room:.2g}")
    np.testing.assert_allclose(np.hypot(x + 1, y), room, rtol=1e-3)


def test_a_network_has_a_line_for_each_link(network_result, ax):
    view.plot_network(network_result.controller, ax)
    weights = [gene for name, gene in network_result.controller.genes.items() if name.startswith("w[")]
    assert len(ax.collections[0].get_segments()) == len(weights)
    assert "force" in [text.get_text() for text in ax.texts]


def test_an_mlp_is_drawn_in_layers(make_problem, ax):
    family = ec.MLP((3, 2), recurrent=True, features=["speed", "position_error"])
    view.plot_network(ec.evolve(make_problem(), family, generations=1).controller, ax)
    segments = ax.collections[0].get_segments()
    forward = sorted((round(3 * s[0, 0]), round(3 * s[1, 0])) for s in segments if len(s) == 2)
    assert forward == [(0, 1)] * 6 + [(1, 2)] * 6 + [(2, 3)] * 2
    assert len(segments) - len(forward) == 3 * 3 + 2 * 2


def test_species_fill_the_population(network_result, ax):
    view.plot_species(network_result, ax)
    for record in network_result.history:
        covering = [area for area in ax.collections if area.get_paths()[0].contains_point((record.generation, 75.5))]
        assert len(covering) == 1
    assert ax.get_ylim() == (0, sum(record.search["species"].values()))


def test_the_front_marks_the_chosen_formula(result, ax):
    point = {"text": "", "latex": "", "expressions": []}
    front = [
        {**point, "size": 1, "cost": 9.0, "feasible": False, "chosen": False},
        {**point, "size": 5, "cost": 2.0, "feasible": True, "chosen": True},
    ]
    view.plot_front(dataclasses.replace(result, details={"front": front}), ax)
    assert line(ax, "chosen").tolist() == [[5], [2]]
    assert line(ax, "not feasible").tolist() == [[1], [9]]


def test_the_map_keeps_its_axes_apart(result, ax):
    grid = FailureMap(
        names=("mass", "force.delay"),
        values=([0.5, 1.0, 2.0], [0.0, 0.1]),
        declared=((0.8, 1.2), (0.02, 0.02)),
        specs=[[1, 1, 0.9], [1, 0, 0]],
        stable=[[1, 1, 1], [1, 1, 0]],
    )
    validation = ec.Validation(feasible=True, cost=0, scenarios=1, failures=0, failure_map=grid)
    view.plot_failure_map(result.problem, validation, ax)
    assert (ax.get_xlabel(), ax.get_xscale(), ax.get_ylabel()) == ("mass (kg)", "log", "force.delay (s)")
    assert ax.collections[0].get_array().tolist() == [[0, 0, 1], [0, 2, 3]]
    assert ax.get_ylim() == pytest.approx((-0.05, 0.15))


def test_a_figure_that_does_not_apply_says_why(result, ax):
    for draw, subject, message in (
        (view.plot_species, result, "Only NEAT"),
        (view.plot_front, result, "Only a search for formulas"),
        (view.plot_network, result.controller, "family is pid"),
    ):
        with pytest.raises(ec.InputError, match=message):
            draw(subject, ax)


def test_a_mirrored_network_says_which_features_flip(result, ax):
    interface = result.problem.interface
    form = ec.MLP(3, mirrored=interface.features[:1]).bind(interface)
    view.plot_network(form.controller(np.linspace(-1, 1, len(form.gene_names))), ax)
    labels = [text.get_text() for text in ax.texts]
    assert [label for label in labels if label.startswith("±")] == [f"±{interface.features[0]}"]
    assert any(label.startswith("Mirrored") for label in labels)
