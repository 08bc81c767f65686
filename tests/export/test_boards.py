import numpy as np
import pytest
from boards import BOARDS

import evocontrol as ec


@pytest.fixture(params=BOARDS)
def board(request):
    if missing := BOARDS[request.param].missing:
        pytest.skip(f"{' and '.join(missing)} must be installed")
    return BOARDS[request.param]


def test_each_family_passes_its_vectors_under_emulation(evolved, board, tmp_path):
    evolved.export(tmp_path)
    figures = board.measure(tmp_path)
    assert figures["failed"] == 0
    if evolved.controller.design.family == "pid" and board is BOARDS["Cortex-M4"]:
        assert figures["flash"] < 2048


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
