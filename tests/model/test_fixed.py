import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import evocontrol as ec


def lag(t, x, u, p):
    return [u.flow - p.leak * x.level]


PLANT = ec.Plant(lag, states=["level"], inputs=["flow"], params={"leak": 1.0})
PROBLEM = ec.Problem(PLANT, dt=0.1, duration=2, minimize=ec.Final("level"), cases=[{"level": 0}])
OPEN = ec.Law(lambda f, g, m: [g.flow], genes={"flow": (0, 2)})


def final(problem, law=OPEN, genes=1.0):
    return ec.evaluate(problem, law, genes, precision="float64").cost.squeeze()


def filled(leak):
    return pytest.approx((1 - np.exp(-2 * leak)) / leak, rel=1e-4)


@pytest.mark.parametrize(
    ("change", "way_out"),
    [
        (lambda: PLANT.params.update(leak=2), r"plant.replace\(params="),
        (lambda: PLANT.states.__setitem__("level", 2), r"plant.replace\(states="),
        (lambda: setattr(PLANT, "f", lag), r"plant.replace\(f="),
        (lambda: setattr(PROBLEM, "duration", 4), r"problem.replace\(duration="),
        (lambda: PROBLEM.setpoints.setdefault("level", 4), r"problem.replace\(setpoints="),
        (lambda: PROBLEM.cases[0].clear(), r"problem.replace\(cases="),
    ],
)
def test_a_change_that_would_do_nothing_is_refused(change, way_out):
    with pytest.raises(ec.InputError, match=way_out):
        change()


def test_replacing_changes_only_the_copy():
    assert final(PROBLEM.replace(plant=PLANT.replace(params=PLANT.params | {"leak": 2}), require=None)) == filled(2)
    assert final(PROBLEM) == final(copy.deepcopy(PROBLEM)) == filled(1)
    assert pickle.loads(pickle.dumps(PLANT)).params == {"leak": 1.0}


def test_a_replaced_plant_keeps_its_sample_time():
    plant = ec.Plant(lag, states=["level"], inputs=["flow"], params={"leak": 1}, discrete=True, sample_time=0.5)
    with pytest.raises(ec.InputError, match=r"sample time is 0\.5 s"):
        PROBLEM.replace(plant=plant.replace(params={"leak": 2}))


def test_a_law_follows_the_values_that_it_reads_from_outside():
    @dataclass
    class Scaled:  # which cannot be hashed
        factor: float

        def __call__(self, f, g, m):
            return [self.factor * g.flow]

    law = ec.Law(Scaled(1.0), genes=[ec.Gene("flow", np.array(0), 2)])
    assert final(PROBLEM, law) == filled(1)
    law.fn.factor = 3.0
    assert final(PROBLEM, law) / 3 == filled(1)


def test_genes_that_make_a_law_nan_are_named():
    law = ec.Law(lambda f, g, m: [np.sqrt(g.flow)], genes={"flow": (-2, -1)})
    with pytest.raises(ec.InputError, match=r"NaN, whatever it reads: .*flow = -"):
        ec.evolve(PROBLEM, law, generations=1)


def test_genes_may_be_given_by_name():
    law = ec.Law(lambda f, g, m: [g.a - g.b], genes={"a": (0, 5), "b": (0, 5)})
    assert final(PROBLEM, law, {"b": 1, "a": [2, 4]}) / [1, 3] == filled(1)


def test_the_size_and_the_root_of_a_metric():
    assert final(PROBLEM.replace(minimize=np.sqrt(np.float64(4) / ec.Final("level")))) ** -2 * 4 == filled(1)
    assert str(np.float64(2) >= ec.Final("level")) == "Final('level') <= 2"
    assert 5 - final(PROBLEM.replace(minimize=abs(ec.Final("level") - 5))) == filled(1)


def test_distributions_take_arithmetic_and_any_kind_of_number():
    unit = ec.Uniform(1, 3)
    assert (np.float64(2) * unit + 1).quantile(0.5) == 5
    assert (1 - unit / 4).quantile(0) == 0.75
    assert (-(6 / unit)).quantile(0.5) == -3
    assert ec.Uniform(np.int8(-100), np.int8(100)).quantile(0.75) == 50
