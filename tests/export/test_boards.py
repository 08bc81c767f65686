import numpy as np
import pytest
from boards import BOARDS, arduino_missing, build_sketch
from exported import installed

import evocontrol as ec
from evocontrol.trace.operations import OPERATIONS


@pytest.fixture(params=["Cortex-M4", "ATmega328"])
def board(request):
    return installed(request.param)


def test_each_family_passes_its_vectors_under_emulation(evolved, board, tmp_path):
    evolved.export(tmp_path)
    figures = board.measure(tmp_path)
    assert figures["failed"] == 0
    if evolved.controller.design.family == "pid" and board is BOARDS["Cortex-M4"]:
        assert figures["flash"] < 2048


def test_a_fixed_point_pid_takes_a_third_of_the_cycles_of_a_float_one(pid, tmp_path):
    """The emulator counts cycles, so this does not depend on the machine."""
    board, cycles = installed("ATmega328"), {}
    for precision in ("float", "fixed"):
        pid.export(tmp_path / precision, precision=precision)
        cycles[precision] = board.measure(tmp_path / precision)["step"]
    assert 0 < cycles["fixed"] <= cycles["float"] / 3


def test_every_operation_passes_its_vectors_in_fixed_point(board, tmp_path):
    names = sorted(set(OPERATIONS) - {"inf", "acosh"})
    plant = ec.Plant(lambda t, x, u, p: [-x.a, 0], states={"a": 0.9, "b": 0.3}, inputs=["u"])
    problem = ec.Problem(plant, dt=0.1, duration=2)

    def law(f, g, m):
        return [sum(OPERATIONS[name].numpy(*[f.a, f.b, -f.a][: OPERATIONS[name].arity]) for name in names)]

    controller = ec.Law(law).bind(problem.traced.interface).controller([])
    ec.write_export(controller, tmp_path, precision="fixed", problem=problem)
    assert board.measure(tmp_path)["failed"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float", "fixed"])
def test_the_arduino_tools_build_the_sketch(pid, precision, tmp_path):
    if missing := arduino_missing():
        pytest.skip(f"{' and '.join(missing)} must be installed")
    pid.export(tmp_path, precision=precision)
    assert 1000 < build_sketch(tmp_path / "controller_sketch" / "controller_sketch.ino") < 8000


def test_every_operation_builds_for_the_board(every_operation, board, tmp_path):
    ec.write_export(every_operation, tmp_path)
    assert board.build(tmp_path)["flash"] > 0


def test_the_functions_that_avr_libc_lacks_keep_their_digits_near_zero(board, tmp_path):
    def law(f, g, m):
        small = 1e-6 * f.a
        return [np.expm1(small), np.log1p(small), np.arcsinh(small), np.arctanh(small), np.arccosh(1.5 + f.a)]

    problem = ec.Problem(ec.Plant(lambda t, x, u, p: [0], states=["a"], inputs=list("uvwxy")), dt=1, duration=1)
    ec.write_export(ec.Law(law).bind(problem.traced.interface).controller([]), tmp_path)
    assert board.measure(tmp_path)["failed"] == 0


@pytest.mark.parametrize("precision", ["mixed", "double"])
def test_what_needs_64_bits_builds_only_where_double_has_them(pid, board, precision, tmp_path):
    pid.export(tmp_path, precision=precision)
    if board is BOARDS["ATmega328"]:
        with pytest.raises(RuntimeError, match="needs a double of 64 bits"):
            board.build(tmp_path)
    else:
        assert board.measure(tmp_path)["failed"] == 0
