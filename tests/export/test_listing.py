"""The source of a diagram: it computes what was judged, its gains can be edited, and slow blocks rest."""

import re
import runpy

import numpy as np
import pytest
from diagrams import bench, built
from exported import Compiled

import evocontrol as ec
from evocontrol.export.arithmetic import FLOAT, as_exported

PROBLEM = bench(limit=2, rate=50)


def at_rates(outer, middle, inner):
    def law(f, b):
        speed = b.pid("outer", f.y_setpoint, f.y, limit=1, every=outer, kp=1.5, ki=4, kd=0.05, tf=0.08, b=0.5)
        speed = b.lowpass("smooth", speed, tau=0.05, every=middle)
        push = b.notch(
            "ring", b.gain("middle", speed - f.x, k=-3, every=middle), every=middle, hz=3, damping=0.4, depth=0
        )
        return [b.pid("inner", push, f.z, terms="pi", every=inner, kp=-2, ki=-9)]

    return law


def other_blocks(f, b):
    model = b.lead_lag("model", b.previous("u"), k=2, lead=0.02, lag=0.3, every=2)
    late = b.delay("late", model, 0.05) + b.delay("evolved", f.z, (0, 0.04), every=2)
    learnt = b.mlp("net", [f.x, late], hidden=1, w0_0=0.3, w0_1=-1, bias0=0, out0=0.5, every=3)
    curve = np.interp(f.x, np.linspace(-1, 1, 200), np.linspace(-1, 1, 200) ** 3)
    loop = b.pid("loop", f.y_setpoint, f.y + model - late, terms="pi", schedule=(f.x, [-1, 1]), every=4)
    return [loop + learnt + b.point("seen", curve, every=2) + b.table("trim", f.z, [0, 1], value=1e30) * 1e-30]


def awkward_names(f, b):
    names = [
        "int",
        "Int",
        "1",
        "温度",
        "流量",
        "*/ exit(1); /*",
        "a\\",
        "f",
        "m",
        "FEATURE",
        "memory",
        "due",
        '"""',
        "??/",
    ]
    loops = [b.pid(name, f.y_setpoint, f.y, terms="pi", kp=0.1, ki=0.2, b=1, every=2) for name in names[:3]]
    return [sum(loops) + sum(b.lowpass(name, f.x, tau=0.1) for name in names[3:]) / 10]


GENES = {"evolved.seconds": 0.025, "loop.kp": [1, 2], "loop.ki": [0, 3], "loop.b": 0.8}
LAWS = {
    "nested rates": (at_rates(6, 3, 1), {}),
    "unrelated rates": (at_rates(3, 2, 5), {}),
    "a slow inner loop": (at_rates(1, 2, 4), {}),
    "other blocks": (other_blocks, GENES),
    "awkward names": (awkward_names, {}),
}


def commands(controller, steps=60):
    """After a hand-over, on readings that saturate it now and then."""
    controller.reset({"x": 0.1, "y": 0.2, "z": -0.1}, {"u": 0.3})
    signals = np.random.default_rng(0).normal(0, 0.5, (steps, 4))
    return [controller.step({"x": x, "y": y, "z": z}, {"y": setpoint})["u"] for x, y, z, setpoint in signals]


def module_of(controller, folder):
    return ec.write_export(controller, folder, "python", precision="double")[0]


@pytest.mark.parametrize("name", LAWS)
def test_the_blocks_compute_what_was_judged(name, tmp_path, tool):
    controller = built(PROBLEM, *LAWS[name])
    compiled = Compiled(controller, tmp_path, "float", tool)
    source = (tmp_path / "controller.c").read_text()
    assert "if (due_" in source
    calls_libm = "tanhf" in source
    assert commands(compiled) == pytest.approx(commands(as_exported(controller, FLOAT)), rel=0, abs=1e-5 * calls_libm)
    in_python = runpy.run_path(str(module_of(controller, tmp_path)))["Controller"]()
    assert commands(in_python) == pytest.approx(commands(controller), rel=1e-12)


@pytest.mark.parametrize("gene", ["kp", "ki", "kd", "tf", "b"])
def test_an_edited_gain_gives_the_controller_with_that_gain(gene, tmp_path):
    gains = {"kp": 2.0, "ki": 5.0, "kd": 0.1, "tf": 0.03, "b": 0.6}
    source = module_of(ec.pid_controller(PROBLEM, **gains), tmp_path).read_text()
    gains[gene] *= 1.5
    exec(re.sub(rf"(?m)^{gene.upper()} = \S+", f"{gene.upper()} = {gains[gene]}", source), edited := {})
    assert commands(edited["Controller"]()) == pytest.approx(commands(ec.pid_controller(PROBLEM, **gains)), rel=1e-12)


def test_a_named_form_has_its_own_numbers_as_constants(tmp_path):
    family = ec.PI(form="ideal")
    controller = ec.make_controller(PROBLEM, family, dict.fromkeys(ec.gene_names(PROBLEM, family), 1.5))
    source = module_of(controller, tmp_path).read_text()
    assert all(f"{name.upper()} = 1.5" in source for name in controller.genes)


def test_a_slow_block_runs_only_on_its_own_steps(tmp_path):
    controller = built(
        PROBLEM, lambda f, b: [b.gain("slow", np.sin(f.x), k=2, every=5) + b.gain("fast", np.cos(f.x), k=3)]
    )
    exec(module_of(controller, tmp_path).read_text(), module := {})
    calls = []
    module |= {name: lambda x, name=name: calls.append(name) or x for name in ("_sin", "_cos")}
    running = module["Controller"]()
    commands(running, 1)
    calls.clear()
    for _ in range(20):
        running.step({"x": 0.1, "y": 0, "z": 0}, {"y": 0})
    assert (calls.count("_sin"), calls.count("_cos")) == (4, 20)


def test_a_file_whose_graph_was_edited_is_exported_as_it_runs(tmp_path):
    path = ec.pid_controller(PROBLEM, 2.0, 5.0).save(tmp_path / "pi.json")
    path.write_text(path.read_text().replace("0.05,", "0.050001,", 1))
    edited = ec.load(path)
    assert edited.design.step != ec.pid_controller(PROBLEM, 2.0, 5.0).design.step
    in_python = runpy.run_path(str(module_of(edited, tmp_path)))["Controller"]()
    assert commands(in_python) == pytest.approx(commands(edited), rel=1e-12)
