import numpy as np
import pytest
from scipy.io import savemat

from evocontrol.errors import InputError
from evocontrol.identify.logs.log import read_log

INPUTS = np.repeat([0.0, 1.0], 20)
OUTPUTS = np.cumsum(INPUTS) ** 0.5


def test_the_signals_of_structs_and_matrices_are_columns(tmp_path):
    savemat(tmp_path / "log.mat", {"rig": {"both": np.c_[INPUTS, OUTPUTS], "gain": 3.0}, "note": "text"})
    log = read_log(tmp_path / "log.mat", input="rig.both 1", output=2, sample_time=0.5)
    np.testing.assert_array_equal([log.times, *log.inputs, *log.outputs], [0.5 * np.arange(40), INPUTS, OUTPUTS])


def test_a_damaged_file_is_refused(tmp_path):
    savemat(path := tmp_path / "log.mat", {"u": INPUTS, "y": OUTPUTS})
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match="damaged"):
        read_log(path, sample_time=1)


def test_a_log_without_times_asks_for_the_sample_time():
    with pytest.raises(InputError, match="--sample-time"):
        read_log({"u": INPUTS, "y": np.sin(OUTPUTS)})


def test_of_two_records_side_by_side_the_shorter_ends_with_its_rows():
    cut = np.where(np.arange(40) < 30, 1.0, np.nan)
    columns = {"u1": INPUTS, "y1": OUTPUTS, "u2": INPUTS[::-1] * cut, "y2": -OUTPUTS * cut}
    log = read_log(columns, input="u2", output="y2", sample_time=1)
    np.testing.assert_array_equal(log.outputs, [-OUTPUTS[:30]])


def test_a_field_is_found_without_its_struct_unless_two_structs_have_it(tmp_path):
    savemat(path := tmp_path / "log.mat", {"rig": {"pump": INPUTS, "level": OUTPUTS}, "model": {"level": -OUTPUTS}})
    np.testing.assert_array_equal(read_log(path, input="Pump", output="rig.level", sample_time=1).inputs, [INPUTS])
    with pytest.raises(InputError, match="'level' may be"):
        read_log(path, input="pump", output="level", sample_time=1)
