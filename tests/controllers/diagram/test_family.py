"""Declaring a diagram: its genes, its text, its file, and what is refused."""

import json
import math
import re

import numpy as np
import pytest
from diagrams import CASCADE, bench, built, cascade, heated_tank, played

import evocontrol as ec


def test_genes_are_declared_fixed_shared_and_bounded():
    def law(f, b):
        outer = b.pid("outer", f.y_setpoint, f.y, n=8, kd=0.5)
        first = b.pid("first", outer, f.x, terms="pi", ki=(1, 2), schedule=(f.z, [0, 1]))
        second = b.pid("second", outer, f.z, terms="pi", like="first", kp="outer.kp", schedule=(f.x, [0, 1]))
        return [first + second + b.lowpass("smooth", f.z)]

    names = ("outer.kp", "outer.ki", "outer.b", "first.kp[0]", "first.kp[1]", "first.ki[0]", "first.ki[1]")
    assert ec.gene_names(bench(), ec.Diagram(law, {"smooth.tau": 0.1})) == names
    family = ec.Diagram(law, {"first.kp[1]": ec.LogUniform(3, 4), "outer.b": 0.5})
    genes = ec.evolve(bench(), family, generations=1).controller.genes
    assert 3 <= genes["first.kp[1]"] <= 4 and 1 <= genes["first.ki[0]"] <= 2 and "outer.b" not in genes


def test_a_list_sets_each_point_of_a_schedule_and_a_tuple_is_a_range():
    def law(f, b):
        return [b.table("valve", f.x, [0, 2], value=[1, 5]) + b.table("trim", f.y, [0, 1], value=[0, (1, 2)])]

    assert played(built(bench(), law, {"trim.value[1]": 2}), x=[0, 1, 9], y=[0, 0, 0.5])[:, 0].tolist() == [1, 3, 6]
    names = ec.gene_names(bench(), ec.Diagram(law, {"valve.value": (1, 5)}))
    assert names == ("valve.value[0]", "valve.value[1]", "trim.value[1]")


def test_it_prints_block_by_block():
    def law(f, b):
        wanted = b.pid("y", f.y_setpoint, f.y, terms="p", kp=4, limit=2, every=5)
        force = b.pid("speed", wanted, b.derivative("rate", f.y, tf=1 / (20 * math.pi)), kp=2, ki=8, kd=0.1, tf=0.005)
        return [b.notch("shaft", force, hz=12, damping=0.5, depth=0.1) + math.sin(f.x) * b.table("t", f.z, [0, 9])]

    assert str(built(bench(), law, {"t.value": [1, 2]})).splitlines() == [
        "y = P(y_setpoint, f.y), within ±2, every 5 steps (0.05 s)",
        "  K = 4",
        "rate = derivative(f.y)",
        "  tf = 0.0159155 s (10 Hz)",
        "speed = PID(y, rate)",
        "  K = 2, Ti = 0.25 s, Td = 0.05 s, N = 10 (kp = 2, ki = 8, kd = 0.1), tf = 0.005 s (31.83 Hz)",
        "shaft = notch(speed)",
        "  12 Hz, damping = 0.5, depth = 0.1 (-20 dB)",
        "t = table(z)",
        "  at z = 0: 1",
        "  at z = 9: 2",
        "u = shaft + sin(x) * t",
    ]


def test_python_branches_may_choose_a_blocks_signals():
    def law(f, b):
        return [b.gain("k", f.x if f.y > 0 else -f.z, k=2)]

    assert played(built(bench(), law), x=3.0, z=5.0, y=[1.0, -1.0])[:, 0].tolist() == [6, -10]


def test_a_saved_diagram_is_gone_on_from_without_its_function(tmp_path):
    problem = heated_tank(duration=100)
    first = ec.load(built(problem, cascade, CASCADE).save(tmp_path / "controller.json"))
    result = ec.evolve(problem, start=first, generations=8)
    assert result.controller.design.family == "diagram" and list(result.controller.genes) == list(first.genes)
    assert result.cost < ec.validate(problem, first, baselines=False, tolerances=False).cost


def test_margins_are_those_of_the_graphs_even_if_the_files_genes_were_edited(tmp_path):
    problem, path = heated_tank(), tmp_path / "controller.json"
    controller = built(problem, cascade, CASCADE)
    document = json.loads(controller.save(path).read_text())
    document["genes"]["inner.kp"] *= 3
    path.write_text(json.dumps(document))
    expected = ec.margins(problem, controller).peak_sensitivity
    assert ec.margins(problem, ec.load(path)).peak_sensitivity == pytest.approx(expected, rel=1e-5)


def test_evaluate_sees_a_setting_that_has_changed_since():
    settings = {"k": 1.0}
    family = ec.Diagram(lambda f, b: [b.gain("a", b.gain("b", f.y_error, **settings))])
    first = ec.evaluate(problem := bench(), family, [2.0]).cost
    settings["k"] = 2.0
    assert ec.evaluate(problem, family, [1.0]).cost == pytest.approx(first)


def only_sometimes(f, b):
    return [b.gain("k", f.x) if f.y > 0 else 0.0]


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (lambda f, b: [b.pid(f.y_setpoint, f.y, f.x)], "first argument must be its name"),
        (lambda f, b: [b.gain("a", f.x) + b.gain("a", f.y)], "Two blocks are named 'a'"),
        (lambda f, b: [b.lowpas("a", f.x)], "Did you mean 'lowpass'"),
        (lambda f, b: [b.pid("a", 0, f.x, terms="pi", kd=1)], "Unknown setting of 'a': 'kd'"),
        (lambda f, b: [b.pid("a", 0, f.x, terms="px")], "terms must be one of"),
        (lambda f, b: [b.pid("a", 0, f.x, anti_windup="clamp")], "Did you mean 'clamping'"),
        (lambda f, b: [b.gain("a", f.x, k=f.y)], "none can be a signal"),
        (lambda f, b: [b.gain("a", [f.x, f.y])], "must be one number"),
        (lambda f, b: [b.gain("a", f.x, every=0)], "every= of 'a' must be at least 1"),
        (lambda f, b: [b.gain("a", f.x, every=999) + b.gain("b", f.x, every=2)], "every 1,998 steps"),
        (lambda f, b: [b.gain("a", f.x, schedule=(f.y, [2, 1]))], "in rising order"),
        (lambda f, b: [b.gain("a", f.x, schedule=f.y)], "A schedule is a signal and a list"),
        (lambda f, b: [b.gain("a", f.x, like="b")], "Unknown earlier block"),
        (lambda f, b: [b.gain("a", f.x, k="a.k")], "shares its gene with itself"),
        (lambda f, b: [b.gain("a", f.x, k="b.k")], "Unknown gene for a.k to share"),
        (lambda f, b: [b.notch("a", f.x, hz=60)], "a.hz must be from 0 to 49 at its rate of 100 Hz"),
        (lambda f, b: [b.lowpass("a", f.x, tau=(-1, 1))], "a.tau must be at least 0"),
        (lambda f, b: [b.delay("a", f.x)], "needs its seconds"),
        (lambda f, b: [b.delay("a", f.x, 5)], "Run it more slowly"),
        (lambda f, b: [b.previous("w")], "previous()"),
        (lambda f, b: [f.x, f.y], "returned 2 values for 1 input"),
        (lambda f, b: [sum(b.gain(f"g{n}", f.x) for n in range(200))], "at most 128 blocks"),
        (lambda f, b: [b.gain("a", f.x, limit=(1, 0))], "the limit of 'a', (1, 0), is reversed"),
        (lambda f, b: [b.table("a", f.x, [0, 1, 2], value=[1, 2])], "a.value is scheduled on 3 points"),
        (lambda f, b: [b.gain("a", f.x), b.gain("b", f.y)][1:], "the block 'a' gives reaches an input"),
        (lambda f, b: [b.gain("a", b.previous("a")), f.x][1:], "the block 'a' gives reaches an input"),
        (only_sometimes, "only one side of an if"),
    ],
)
def test_mistakes_are_named(law, message):
    with pytest.raises(ec.InputError, match=re.escape(message)):
        ec.gene_names(bench(), ec.Diagram(law))


def test_an_error_in_the_function_names_its_line():
    def law(f, b):
        return [b.gain("a", f.speed)]

    with pytest.raises(ec.InputError, match=r"In law\(\), .*test_family.py, line \d+:\n.*f.speed.*\nUnknown feature"):
        ec.gene_names(bench(), ec.Diagram(law))


def test_make_controller_takes_the_genes_of_any_family_by_name():
    problem = bench()
    assert ec.make_controller(problem, ec.PID(), {"kp": 2, "ki": 1, "kd": 0.5}) == ec.pid_controller(problem, 2, 1, 0.5)
    for family in (ec.Linear(), ec.MLP(2)):
        evolved = ec.evolve(problem.replace(setpoints={"y": ec.Uniform(0, 1)}), family, generations=1)
        assert ec.make_controller(evolved.problem, family, evolved.controller.genes) == evolved.controller
    for family, genes, message in [
        (ec.PI(), {"kp": 1}, "no value for ki"),
        (ec.PI(), {"kp": 1, "ki": 1, "kd": 1}, "Unknown gene 'kd'"),
        (ec.PI(), {"kp": np.nan, "ki": 1}, "must be a finite number"),
        (ec.PID(), {"kp": 1, "ki": 1, "kd": 1, "tf": -1}, "tf must be at least 0"),
        (ec.PI(), [1, 2, 3], "must be a dict"),
        (ec.Network(), {}, "no fixed list of genes"),
    ]:
        with pytest.raises(ec.InputError, match=message):
            ec.make_controller(problem, family, genes)
