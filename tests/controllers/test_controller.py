import json
import math

import numpy as np
import pytest

import evocontrol as ec

PLANT = ec.Plant(
    lambda t, x, u, p: [x.speed, u.force + u.trim - x.speed],
    states={"place": ec.Uniform(-1, 1), "speed": 0.0},
    inputs={"force": ec.Actuator(limit=2, safe=-0.5), "trim": ec.Actuator(limit=(0, 1), start=0.25)},
    sensors={"place": ec.Sensor(noise=0.01), "speed": ec.Sensor()},
)
PROBLEM = ec.Problem(PLANT, dt=0.1, duration=3, setpoints={"place": ec.Step(1.0, at=1)}, minimize=ec.IAE("place"))
INTEGRATOR = ec.Law(
    lambda f, g, m: ([g.gain * f.place_error + m.total, np.log(2 + f.speed)], [m.total + 0.1 * f.place_error]),
    genes={"gain": ec.LogUniform(0.1, 10)},
    memory={"total": 0.3},
)
FAMILIES = [ec.Linear(bias=True), ec.Polynomial(2), ec.MLP(3, "relu"), ec.MLP((9, 5), "sigmoid", True), INTEGRATOR]


def some_controller(family):
    form = family.bind(PROBLEM.traced.interface)
    return form.controller(np.random.default_rng(0).normal(0, 0.4, len(form.gene_names)))


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_a_saved_controller_steps_as_it_was_simulated(family, tmp_path):
    controller = some_controller(family)
    run = ec.simulate(PROBLEM, controller)
    loaded = ec.load(controller.save(tmp_path / "c.json"))
    assert loaded == controller
    for k in range(run.steps):
        inputs = loaded.step({"place": run.y.place[k], "speed": run.y.speed[k]}, {"place": run.r.place[k + 1]})
        assert inputs == pytest.approx({"force": run.u.force[k + 1], "trim": run.u.trim[k + 1]}, abs=1e-12)
    scored = ec.evaluate(PROBLEM, family, list(controller.genes.values()), [run.scenario], precision="float64")
    assert scored.cost[0, 0] == pytest.approx(run.cost, rel=1e-10)


def test_the_laws_are_what_their_docstrings_say():
    place, speed, target = 0.2, -0.3, 0.5
    features = np.array([place, speed, target, target - place])
    linear, polynomial, network = (some_controller(family) for family in (*FAMILIES[:2], ec.MLP(3)))
    genes = np.reshape(list(linear.genes.values()), (2, 5))
    assert linear.act(features[:3])[0] == pytest.approx(genes[0] @ [*features, 1])
    genes = np.reshape(list(polynomial.genes.values()), (2, 4, 2))
    assert polynomial.act(features[:3])[0] == pytest.approx((genes[0] * features[:, None] ** [1, 2]).sum())
    genes = np.array(list(network.genes.values()))
    hidden = np.tanh(genes[:15].reshape(3, 5) @ [*features, 1])
    assert network.act(features[:3]) == pytest.approx(
        np.tanh(genes[15:].reshape(2, 4) @ [*hidden, 1]) * [2, 0.5] + [0, 0.5]
    )


@pytest.mark.parametrize(
    ("speed", "target", "fault"),
    [
        (math.nan, 1, ec.Fault.READING),
        (None, 1, ec.Fault.READING),
        (0, math.inf, ec.Fault.READING),
        (-3, 1, ec.Fault.LAW),
    ],
)
def test_a_fault_gives_the_safe_inputs_and_leaves_the_memory(speed, target, fault):
    faulted, unbroken = some_controller(INTEGRATOR), some_controller(INTEGRATOR)
    good = {"place": 0.0, "speed": 0.0}, {"place": 1.0}
    for _ in range(2):
        assert faulted.step({"place": 0.0, "speed": speed}, {"place": target}) == {"force": -0.5, "trim": 0.0}
        assert faulted.fault == fault
        assert faulted.step(*good) == unbroken.step(*good)
        assert not faulted.fault


def test_reset_forgets():
    controller = some_controller(INTEGRATOR)
    first, second = (controller.act([0, 0, 1]) for _ in range(2))
    controller.reset()
    assert second[0] - first[0] == pytest.approx(0.1)
    assert (controller.act([0, 0, 1]) == first).all()


def test_a_controller_keeps_its_own_features_and_limits_on_another_problem():
    controller = some_controller(FAMILIES[0])
    wider = ec.Plant(PLANT.f, states=PLANT.states, inputs={"trim": ec.Actuator(), "force": ec.Actuator()})
    other = ec.Problem(wider, dt=0.1, duration=1, setpoints={"place": 50.0}, features=lambda y, r: {"z": y.speed})
    run = ec.simulate(other, controller)
    assert [run.u.force[1], run.u.trim[1]] == pytest.approx(controller.act([run.y.place[0], 0, 50]))
    with pytest.raises(ec.InputError, match=r"dt of 0\.1 s"):
        ec.simulate(other.replace(dt=0.2), controller)


@pytest.mark.parametrize(
    ("readings", "message"),
    [({"place": 0, "sped": 0}, "Did you mean 'speed'"), ({"place": 0, "speed": "fast"}, "number"), ([0, 0], "act")],
)
def test_bad_readings_are_named(readings, message):
    with pytest.raises(ec.InputError, match=message):
        some_controller(INTEGRATOR).step(readings, {"place": 1})


def edited(change):
    def rewrite(text):
        document = json.loads(text)
        change(document)
        return json.dumps(document)

    return rewrite


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (edited(lambda d: d.update(version=2)), "version 2, from a newer evocontrol"),
        (edited(lambda d: d.update(format="evocontrol.summary")), "not a controller file"),
        (edited(lambda d: d.pop("step")), "missing required field `step`"),
        (edited(lambda d: d["step"]["operations"].append(["system", [0]])), "no operation 'system'"),
        (edited(lambda d: d["step"]["operations"].append(["neg", [999]])), "before it is computed"),
        (edited(lambda d: d["step"]["outputs"].pop()), "graph 'step' maps"),
        (edited(lambda d: d["step"]["constants"].__setitem__(0, "nan")), "not finite"),
        (edited(lambda d: d["interface"]["inputs"][0].update(safe=99)), "limits of input 'force'"),
        (edited(lambda d: d["interface"].update(dt="nan")), "dt must be"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_with_the_cause(damage, message, tmp_path):
    path = some_controller(INTEGRATOR).save(tmp_path / "c.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(ec.InputError, match=message):
        ec.load(path)


def test_a_file_that_an_editor_saved_again_still_opens(tmp_path):
    controller = some_controller(INTEGRATOR)
    path = tmp_path / "c.json"
    path.write_text(json.dumps(json.loads(controller.encoded()), indent=2), encoding="utf-8-sig", newline="\r\n")
    assert ec.load(path) == controller
