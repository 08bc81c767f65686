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
