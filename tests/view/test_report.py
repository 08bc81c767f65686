import dataclasses
import html
import re
import subprocess
import sys

import pytest
from msgspec.structs import replace

import evocontrol as ec
from evocontrol.validation.findings import Comparison
from evocontrol.view import rivals
from evocontrol.view.clip import Clip
from evocontrol.view.page import Page
from evocontrol.view.replay import replay
from evocontrol.view.verdict import add_verdict


def words(page):
    shown = re.sub(r"<(style|script)\b.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", shown)).split())


def test_the_verdict_comes_first_with_each_spec_and_the_baselines(result, reports):
    text = words(reports["picture"].read_text(encoding="utf-8"))
    overshoot = next(finding for finding in result.validation.findings if "Overshoot" in finding.label)
    expected = [
        f"Feasible on {result.validation.scenarios:,} unseen scenarios",
        f"Overshoot('position') ≤ 0.2 {overshoot.value:.4g} (worst)",
        "SIMC PID", "LQR", "The law", " ".join(str(result.controller).split()), "Responses", "position (% of step)",
        "force (N)", "In motion", "Margins", "frequency (rad/s)", "Where it fails", "The search", "To repeat the run",
    ]  # fmt: skip
    for part in expected:
        assert part in text
        text = text[text.index(part) :]


def test_a_baseline_that_wins_is_marked_and_those_left_out_are_named(result):
    validation = result.validation
    better = Comparison(
        name="lqr", title="LQR", feasible=True, wins=True, objective=replace(validation.objective, value=0.125)
    )
    page = Page("")
    add_verdict(page, validation, replace(validation, scenarios=100, baselines=(better,)))
    text = words(page.html())
    assert "on the first 100 of these scenarios" in text
    assert "LQR ✓ wins 0.125" in text
    assert re.search("Not compared: SIMC PI, .* and LQG", text)


def test_the_second_process_gives_the_same_baselines_and_is_not_needed(monkeypatch):
    plant = ec.Plant(lambda t, x, u, p: [u.f - x.a], states=["a"], inputs={"f": ec.Actuator(limit=5, delay=0.2)})
    problem = ec.Problem(plant, dt=0.1, duration=5, setpoints={"a": 1}, minimize=ec.IAE("a"))
    run = ec.evolve(problem, ec.PI(), generations=1)
    question = rivals.Question(run.problem, run.controller.design, run.validation, 0, thorough=False)
    expected = question.answer()
    assert any(comparison.objective for comparison in expected.baselines)
    monkeypatch.setattr(rivals, "thread_count", lambda _: 2)
    with monkeypatch.context() as patched, rivals.meanwhile(question) as answer:
        patched.setattr(rivals, "compare", None)  # so that only the other process can answer
        assert answer() == expected
    start = subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda _, **options: start([sys.executable, "-c", "1 / 0"], **options))
    with rivals.meanwhile(question) as answer:
        assert answer() == expected


def test_a_long_episode_makes_a_small_page(tmp_path):
    plant = ec.Plant(
        lambda t, x, u, p: [u.f - x.a],
        states=["a"],
        inputs={"f": ec.Actuator(limit=5, noise=1.0)},
        picture=lambda s: [ec.Shape.circle((s.x.a + n, s.u.f * n), 1) for n in range(300)],
    )
    problem = ec.Problem(plant, dt=0.01, duration=1000, setpoints={"a": 1}, minimize=ec.IAE("a"))
    short = ec.evolve(problem.replace(duration=1), ec.PI(), generations=1)
    validation = ec.validate(problem, short.controller, scenarios=8, baselines=False, tolerances=False)
    path = dataclasses.replace(short, problem=problem.traced, validation=validation).report(tmp_path)
    assert path.stat().st_size < 2e6
    assert "100,000 steps" in path.read_text(encoding="utf-8")


def test_a_late_failure_is_replayed_until_it_happens():
    plant = ec.Plant(lambda t, x, u, p: [1.0], states=["a"], inputs=["f"])
    problem = ec.Problem(plant, dt=0.1, duration=4, fail=lambda s: s.x.a > 9.95, minimize=ec.Effort("f"))
    result = ec.evolve(problem, generations=1)
    shown = replay(result)
    assert not result.feasible
    assert shown.until == pytest.approx(10)
    assert Clip.of(result.problem, shown.worst, 20).ending == "failed at 10 s"


def test_only_the_part_where_something_happens_is_shown(make_problem, result):
    def until(**settings):
        problem = make_problem(duration=200, **settings).traced
        return replay(dataclasses.replace(result, problem=problem)).until

    assert until() < 20
    assert until(setpoints={"position": ec.Step(ec.Uniform(1, 2), at=150)}) == 200


def test_a_notebook_shows_results_and_controllers_as_text(network_result, markup):
    for shown in (network_result._repr_html_(), network_result.controller._repr_html_()):
        assert markup not in shown
        assert markup in words(shown)
    assert "unseen scenarios" in network_result._repr_html_()


def test_a_notebook_follows_the_search_and_shows_its_result():
    from jupyter_client.manager import run_kernel

    messages = []
    with run_kernel() as client:
        cell = "import evocontrol as ec; ec.evolve(*ec.builtin('arm'), generations=1)"
        client.execute_interactive(cell, output_hook=messages.append, timeout=300)
    shown = [message["content"]["data"] for message in messages if "data" in message["content"]]
    assert [data["text/plain"][:13] for data in shown[:3]] == ["compiling", "generation 1:", ""]
    assert "8 cases" in words(shown[3]["text/html"])


def test_an_analysis_that_refuses_costs_only_its_own_section(monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise ec.InputError("This plant is too stiff.")

    plant = ec.Plant(lambda t, x, u, p: [u.f], states={"a": 1.0}, inputs=["f"], discrete=True)
    result = ec.evolve(ec.Problem(plant, dt=1, duration=1, minimize=ec.IAE("a")), generations=1)
    monkeypatch.setattr(rivals, "thread_count", lambda _: 1)
    monkeypatch.setattr(rivals.Question, "answer", refuse)
    text = words(result.report(tmp_path).read_text(encoding="utf-8"))
    assert "The baselines could not be worked out This plant is too stiff." in text
    assert "f.delay (s)" in text
