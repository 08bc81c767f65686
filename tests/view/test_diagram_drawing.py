"""A diagram's drawing, and its loops in the report."""

import itertools
import re
import runpy
from pathlib import Path

import pytest
from diagrams import bench, built, cascade, heated_tank
from matplotlib.figure import Figure

import evocontrol as ec
from evocontrol.view import style
from evocontrol.view.diagram import Drawing


def quadrotor():
    given = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "quadrotor.py"))
    names = ec.gene_names(given["problem"], given["family"])
    return ec.make_controller(given["problem"], given["family"], dict.fromkeys(names, 0.5))


def tangle(f, b):
    first = b.gain("$\\frac{<b>", f.x, k=1)
    second = b.lowpass("a name that is far too long for any box", first + b.previous("u"), tau=1, every=2, limit=1)
    weights = {f"w0_{n}": 1 for n in range(8)}
    return [
        b.mlp("net", [f.x, f.y, f.z, f.x * f.y, f.y * f.z, 1.0, second, first], 1, bias0=0, out0=1, **weights) + first
    ]


@pytest.mark.parametrize("make", [quadrotor, lambda: built(bench(), tangle)], ids=["quadrotor", "tangle"])
def test_each_block_is_wired_to_what_takes_it_and_no_text_overlaps(make):
    drawing = Drawing(controller := make())
    netlist = ec.Diagram.like(controller).fn
    boxes, sinks = [*drawing.blocks, *drawing.inputs], [*netlist.sinks, *([sink] for sink in netlist.commands)]

    def reached(box):
        targets = [wire.target for wire in drawing.wires if wire.source is box]
        return {end for target in targets for end in ([target] if target.lines else reached(target))}

    for number, box in enumerate(drawing.blocks):
        assert reached(box) == {
            taker for taker, own in zip(boxes, sinks, strict=True) if number in netlist.feeding(own)
        }
    ax = ec.view.plot_diagram(controller, Figure((12, 6)).add_subplot())
    ax.figure.draw_without_rendering()
    extents = [text.get_window_extent() for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(extents, 2))


def test_only_a_diagram_is_drawn():
    with pytest.raises(ec.InputError, match="Only a Diagram"):
        ec.view.plot_diagram(ec.pid_controller(bench(), 1.0))


def test_the_report_draws_the_blocks_and_gives_each_loops_margins(tmp_path):
    result = ec.evolve(heated_tank(duration=100), ec.Diagram(cascade), generations=2)
    text = result.report(tmp_path / "report.html").read_text(encoding="utf-8")
    text = " ".join(re.sub(r"<[^>]*>", " ", text).split())
    outer = ec.margins(result.problem, result.controller, at="outer")
    row = [outer.peak_sensitivity, outer.complementary_sensitivity, outer.gain_margin, outer.phase_margin]
    assert "outer: PI r = tank_setpoint y = tank" in text and "Bode plot at outer" in text
    assert " ".join(["outer", *(style.number(value[0]) for value in row)]) in text
