import errno
import re

import pytest
from exported import STRICT

import evocontrol as ec

ARDUINO = """
#include <math.h>
enum { LOW, HIGH, OUTPUT };
unsigned long micros();
void pinMode(int, int), digitalWrite(int, int);
"""


@pytest.fixture
def export(tmp_path):
    """Exports a controller of these readings and this sample time, and returns the sketch's path."""

    def run(dt=1.0, readings=("level",), **options):
        plant = ec.Plant(lambda t, x, u, p: [0] * len(readings), states=list(readings), inputs=["u"])
        interface = ec.Problem(plant, dt=dt, duration=dt).traced.interface
        ec.write_export(ec.Law(lambda f, g, m: [-f[0]]).bind(interface).controller([]), tmp_path, **options)
        return tmp_path / "controller_sketch" / "controller_sketch.ino"

    return run


def edited(sketch, old=b"= NAN;", new=b"= 0.5f;  /* 20 \xb0C, in Latin-1 */\r"):
    assert old in sketch.read_bytes()
    sketch.write_bytes(sketch.read_bytes().replace(old, new))
    return sketch.read_bytes()


def copies(sketch):
    return [path.read_bytes() for path in sorted(sketch.parent.glob("*.bak"))]


def compile_sketch(sketch, tool, *flags):
    (sketch.parent / "Arduino.h").write_text(ARDUINO)
    tool("g++", "-std=c++11", *STRICT, *flags, "-include", "Arduino.h", "-x", "c++", "-c", sketch, cwd=sketch.parent)


@pytest.mark.parametrize("flags", [(), ("-DLED_BUILTIN=13",)], ids=["no LED", "LED"])
@pytest.mark.parametrize("precision", ["float", "mixed", "double"])
def test_the_sketch_compiles(export, precision, flags, tool):
    compile_sketch(export(precision=precision), tool, *flags)


@pytest.mark.parametrize(("dt", "period"), [(1e-9, 1), (0.0123, 12300), (1e308, 2**32 - 1)])
def test_the_sketch_has_a_period_for_any_sample_time(export, dt, period):
    assert f"PERIOD_MICROS = {period}UL;" in export(dt).read_text()


def test_a_sketch_that_was_not_edited_is_simply_replaced(export):
    fresh = export(0.5, ("flow", "level")).read_bytes()
    export(10.0)
    sketch = export(0.5, ("flow", "level"))
    assert (sketch.read_bytes(), copies(sketch)) == (fresh, [])


def test_an_edited_sketch_that_still_suits_is_left_alone(export):
    mine = edited(sketch := export(), new=b"= analogRead(CONTROLLER_INPUT_PIN);")
    export(precision="double")
    assert (sketch.read_bytes(), copies(sketch)) == (mine, [])


def test_an_edited_sketch_gets_the_new_period_and_keeps_the_rest(export, caplog, tool):
    mine = edited(sketch := export(10.0))
    export(0.25)
    assert (sketch.read_bytes(), copies(sketch)) == (mine.replace(b"= 10000000UL", b"= 250000UL"), [mine])
    assert "250,000" in caplog.text
    compile_sketch(sketch, tool)


def test_a_period_that_an_earlier_version_left_behind_is_mended(export):
    sketch = export(1.0)
    sketch.write_text('#include "controller.h"\nstatic const unsigned long PERIOD_MICROS = 10000000UL;\n// mine\n')
    assert export(1.0).read_text().endswith("PERIOD_MICROS = 1000000UL;\n// mine\n")


def test_signals_that_an_earlier_version_left_behind_are_noticed(export):
    export().write_text("readings[CONTROLLER_READING_FLOW] = 1;")
    assert "CONTROLLER_READING_LEVEL" in export().read_text()


@pytest.mark.parametrize(
    "change",
    [{"readings": ("flow",)}, {"readings": ("level", "flow")}, {"dt": 1e-6}, {"overwrite": True}],
    ids=["renamed", "added", "too fast", "overwrite"],
)
def test_a_sketch_that_no_longer_suits_is_set_aside(export, change, caplog):
    fresh, kept = export(**change).read_bytes(), []
    for number in (1, 2):
        kept.append(edited(sketch := export(), new=b"= %d;" % number))
        assert (export(**change).read_bytes(), copies(sketch)) == (fresh, kept)
        assert f"Your edits are in controller_sketch.ino.{number}.bak" in caplog.text


@pytest.mark.parametrize(("timer", "stays"), [("start_timer(1000);", False), ("start_timer(CONTROLLER_DT);", True)])
def test_a_sketch_with_its_own_timer_stays_only_if_that_follows_the_header(export, timer, stays):
    export(1.0).write_text(timer)
    assert export(1.0).read_text() == timer
    sketch = export(2.0)
    assert (sketch.read_text() == timer, copies(sketch)) == (stays, [] if stays else [timer.encode()])


@pytest.mark.parametrize(
    ("change", "message"), [({"dt": 2.0}, "another sample time"), ({"readings": ("level", "flow")}, "other signals")]
)
def test_a_sketch_kept_elsewhere_does_not_compile_with_another_header(export, change, message, tool):
    mine = export().read_bytes()
    (sketch := export(**change)).write_bytes(mine)
    with pytest.raises(AssertionError, match=message):
        compile_sketch(sketch, tool)


def test_a_full_disk_leaves_the_earlier_export_whole(export, tmp_path, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def full(path, *arguments, **options):
        if arguments == ("wb",) and re.search("_sketch$", path.parent.name):
            raise OSError(errno.ENOSPC, "No space left on device")
        return usual(path, *arguments, **options)

    edited(export(1.0))
    before, usual = contents(), type(tmp_path).open
    monkeypatch.setattr(type(tmp_path), "open", full)
    with pytest.raises(ec.InputError, match="No space left"):
        export(2.0)
    assert contents() == before


@pytest.mark.parametrize(
    ("reading", "change", "stays"),
    [
        (b"= 5 * CONTROLLER_SCALE_READING_ANGLE;", {"ranges": {"angle": 999}}, True),
        (b"= 5L << 20;", {}, True),
        (b"= 5L << 20;", {"ranges": {"angle": 999}}, False),
        (b"= 5 * CONTROLLER_SCALE_READING_ANGLE;", {"precision": "float"}, False),
    ],
)
def test_a_fixed_point_sketch_stays_only_while_its_scales_are_true(pid, reading, change, stays, tmp_path, tool):
    pid.export(tmp_path, precision="fixed")
    compile_sketch(sketch := tmp_path / "controller_sketch" / "controller_sketch.ino", tool)
    edited(sketch, b"(void)inputs[CONTROLLER_INPUT_VOLTS];", b"(void)(*inputs / CONTROLLER_SCALE_INPUT_VOLTS);")
    edited(sketch, b"[CONTROLLER_SETPOINT_ANGLE] = CONTROLLER_NO_READING", b"[0] = CONTROLLER_SCALE_SETPOINT_ANGLE")
    mine = edited(sketch, b"ANGLE] = CONTROLLER_NO_READING;", b"ANGLE] " + reading)
    pid.export(tmp_path, **{"precision": "fixed", **change})
    assert (sketch.read_bytes() == mine, copies(sketch)) == (stays, [] if stays else [mine])
