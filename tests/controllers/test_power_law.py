import numpy as np
import pytest

import evocontrol as ec
from evocontrol.problems import arm
from evocontrol.run.survey import PlantSurvey

PLANT = ec.Plant(lambda t, x, u, p: [x.V, u.u], states={"X": 1.0, "V": 0.0}, inputs={"u": ec.Actuator()})
PROBLEM = ec.Problem(PLANT, dt=0.02, duration=5, minimize=ec.IAE("X") + 0.1 * ec.Effort())


def law(family, genes):
    controller = family.bind(PROBLEM.traced.interface).controller(np.array(genes, dtype=float))
    return lambda x, v: controller.step({"X": x, "V": v})["u"]


def test_seeded_terms_read_one_feature_each():
    assert ec.gene_names(PROBLEM, ec.PowerLaw()) == ("K1", "X.power1", "K2", "V.power2", "K3", "X.power3", "V.power3")
    assert len(ec.gene_names(PROBLEM, ec.PowerLaw(seeded=False))) == 9


def test_the_value_of_each_reading_of_the_signs():
    genes = [3, 0.5, -2, 2, 0.5, -1, 1.5]
    assert law(ec.PowerLaw(), genes)(-4, 9) == pytest.approx(3 * -2 - 2 * 81 + 0.5 * -0.25 * 27)
    assert law(ec.PowerLaw(as_printed=True), genes)(-4, 9) == pytest.approx(-(3 * 2 - 2 * 81 + 0.5 * 0.25 * 27))


def test_as_printed_it_cannot_tell_the_sides_of_the_target_apart():
    printed, corrected = (law(ec.PowerLaw(2, as_printed=flag), [3, 0.7, -2, 1.3]) for flag in (True, False))
    for x, v in np.random.default_rng(0).normal(size=(10, 2)):
        assert printed(-x, -v) == pytest.approx(printed(x, v))
        assert corrected(-x, -v) == pytest.approx(-corrected(x, v))


def test_an_exponent_of_zero_brings_no_sign():
    assert law(ec.PowerLaw(1, seeded=False), [2, 1, 0])(3, -5) == pytest.approx(6)


def test_zero_is_positive_and_floored():
    assert law(ec.PowerLaw(1), [2, -1])(0, 0) == pytest.approx(2e6)


def test_large_negative_powers_of_zero_stay_finite_in_float32():
    scored = ec.evaluate(arm.problem(), arm.power_law(1, seeded=False), [[20, -4, -9]], precision="float32")
    assert np.isfinite(scored.cost).all()


def test_recombination_passes_on_whole_terms():
    problem = arm.problem().traced
    genes = arm.power_law(seeded=False).bind(problem.interface).space(PlantSurvey(problem))
    searcher = ec.Microbial(mutation=0, runs=40).start(genes)
    before = searcher.populations.copy()
    searcher.ask()
    searcher.tell(np.tile([0, 1], 40))
    changed = (searcher.populations != before).any(axis=1).reshape(40, 3, 3)
    assert (changed.all(axis=2) == changed.any(axis=2)).all()
    assert 0.3 < changed.mean() < 0.7


def test_it_prints_its_law():
    controller = ec.PowerLaw().bind(PROBLEM.traced.interface).controller(np.array([3, 0.5, -2, 2, 0.5, -1, 1.5]))
    assert str(controller).splitlines()[0] == "u = 3 X^0.5 - 2 V^2 + 0.5 X^-1 V^1.5"


@pytest.mark.slow
def test_with_default_settings_it_does_as_well_as_a_linear_law():
    power, linear = (ec.evolve(PROBLEM, family, seed=0, generations=120) for family in (ec.PowerLaw(), ec.Linear()))
    assert power.cost <= linear.cost * 1.01


@pytest.mark.parametrize("settings", [{"terms": 0}, {"terms": 1000}, {"exponents": (3, 1)}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ec.InputError):
        ec.PowerLaw(**settings)


@pytest.mark.parametrize(
    "family", [ec.PowerLaw(), ec.PowerLaw(2, ("V", "X"), as_printed=True), ec.PowerLaw(2, seeded=False)]
)
def test_its_settings_can_be_told_from_a_controller(family):
    genes = np.linspace(-2, 4, len(ec.gene_names(PROBLEM, family)))
    controller = family.bind(PROBLEM.traced.interface).controller(genes)
    form = ec.PowerLaw.like(controller).bind(PROBLEM.traced.interface)
    assert form.controller(form.candidate(controller)) == controller


def decaying(count, size):
    plant = ec.Plant(
        lambda t, x, u, p: [size * u.u - value for value in x],
        states={f"x{n}": size for n in range(count)},
        inputs={"u": ec.Actuator(limit=1)},
    )
    return ec.Problem(plant, dt=0.1, duration=1, minimize=ec.IAE("x0")).traced


@pytest.mark.parametrize("size", [1e-15, 1e-3, 1e3, 1e15])
def test_the_gain_of_a_product_of_many_features_fits_float32(size):
    problem = decaying(24, size)
    ranges = np.array([gene.high for gene in ec.PowerLaw().bind(problem.interface).space(PlantSurvey(problem))])
    assert ((ranges > 1e-35) & (ranges < 1e25)).all()


def test_forty_features_get_a_term_each_and_too_many_genes_are_refused():
    problem = decaying(40, 1.0)
    form = ec.PowerLaw().bind(problem.interface)
    assert len(form.gene_names) == 80
    assert ec.PowerLaw.like(form.controller(np.ones(80))).bind(problem.interface).gene_names == form.gene_names
    with pytest.raises(ec.InputError, match="the limit is 10,000"):
        ec.PowerLaw(200, seeded=False).bind(decaying(50, 1.0).interface)
