import numpy as np
import pandas
import pytest

import evocontrol as ec


@pytest.fixture(scope="module")
def result():
    plant = ec.Plant(lambda t, x, u, p: [u[0] - x[0], 1], states={"=a,b": 1.0, "items": 0.0}, inputs=["heat"])
    return ec.evolve(ec.Problem(plant, dt=0.1, duration=1, minimize=ec.IAE("=a,b")), ec.Network(), generations=3)


def test_a_trajectory_comes_back_from_csv_exactly(result, tmp_path):
    run = ec.simulate(result.problem, result.controller)
    # Python's float() is exact, which the parser of older versions of pandas is not.
    read = pandas.read_csv(run.to_csv(tmp_path / "run.csv"), dtype=str).map(float)
    pandas.testing.assert_frame_equal(read, run.to_frame(), check_exact=True)
    assert list(read)[:4] == ["t", "x.=a,b", "x.items", "u.heat"]
    np.testing.assert_allclose(read["x.items"], np.linspace(0, 1, 11))


def test_the_history_has_a_row_for_each_generation(result, tmp_path):
    history = ec.Result.load(result.save(tmp_path, report=False)).history
    read = pandas.read_csv(history.to_csv(tmp_path / "history.csv"))
    pandas.testing.assert_frame_equal(read, result.history.to_frame())
    assert read["generation"].tolist() == [1, 2, 3]
    assert read["search.species"].tolist() == [len(record.search["species"]) for record in history]
