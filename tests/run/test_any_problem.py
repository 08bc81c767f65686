"""Each kind of law that `Auto` may enter works with any mix of hardware and specs, or says why it does not apply."""

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.engine.dispatch import Options
from evocontrol.run.lineup import Lineup

DT = 0.05


def random_problem(seed):
    rng = np.random.default_rng(seed)

    def maybe(value, otherwise=None, chance=0.3):
        return value if rng.random() < chance else otherwise

    def settings(**choices):
        return {name: value for name, value in choices.items() if maybe(True)}

    size, count, is_turning, is_discrete = rng.integers(2, 5), maybe(2, 1), maybe(True), maybe(True, False, 0.15)
    a = rng.normal(size=(size, size)) * (rng.random((size, size)) < 0.6) - np.eye(size) * rng.choice([0, 1, 2])
    b, names = rng.normal(size=(size, count)), [f"x{n}" for n in range(size)]

    def moves(t, x, u, p):
        state, pushes = np.array(list(x)), np.array(list(u))
        rates = a @ state + p.gain * (b @ pushes) + b[:, 0] * (p.load + p.late)
        if is_turning:
            rates = [x.x1, 4 * np.sin(x.x0) + p.gain * pushes[0] + p.load + p.late, *(pushes[-1] - state[2:])]
        return state + DT * np.array(rates) if is_discrete else rates

    def actuator():
        limit = maybe(maybe((0, 5), maybe((-1, None), None)), 3)
        return ec.Actuator(limit=limit, **settings(rate=30, delay=maybe(ec.Uniform(0, 0.1), DT), deadband=0.02))

    def sensor(*read):
        return ec.Sensor(*read, **settings(noise=0.003, delay=DT, resolution=0.002, sample_time=maybe(2 * DT)))

    sensors = {name: sensor() for n, name in enumerate(names) if n < count or maybe(True, False, 0.6)}
    sensors |= settings(gain=sensor(lambda t, x, p: p.gain), load=sensor(lambda t, x, p: p.load))
    loads = [0.0, ec.Uniform(-0.2, 0.2), ec.Step(0.2, at=2), ec.Pulses(ec.Uniform(-1, 1), every=1, width=0.1)]
    plant = ec.Plant(
        moves,
        states=dict.fromkeys(names, 0.0) | {"x0": ec.Uniform(3, 3.2) if is_turning else maybe(0.3, ec.Uniform(-1, 1))},
        inputs={f"u{n}": actuator() for n in range(count)},
        sensors=sensors,
        params={
            "gain": maybe(1.0, ec.Uniform(0.6, 1.4)),
            "load": loads[rng.integers(len(loads))],
            "late": maybe(ec.Delayed("u0", 2 * DT), 0.0, 0.15),
        },
        discrete=is_discrete,
    )
    aims = [0.0, 0.3, ec.Uniform(-0.5, 0.5), ec.Step(0.3, at=1), lambda t: 0.2 * np.sin(t)]
    setpoints = {name: aims[rng.integers(len(aims))] for name in names[: maybe(0, count, 0.7 if is_turning else 0.2)]}

    def miss(s):
        error = s.x.x0 - (s.r.x0 if setpoints else 0)
        return 1 - np.cos(error) if is_turning else error**2

    specs = [ec.Peak(miss, last=1) <= 0.05, ec.Chatter().mean() <= 50, ec.PhaseMargin() >= 30, ec.Effort() <= 40]
    specs += [ec.DiskMargin() >= 0.3, ec.Bandwidth() >= 0.5]
    return ec.Problem(
        plant,
        dt=DT,
        duration=4,
        setpoints=setpoints,
        minimize=maybe(ec.Integral(miss).worst(), ec.Integral(miss), 0.2),
        require=[spec for spec in specs if maybe(True)],
        **settings(fail=lambda s: abs(s.x.x1) > 20, cases=[{"gain": 0.8}, {"gain": 1.2}]),
    )


def entrants(problem):
    """Every one that applies, after two generations."""
    race = Lineup(problem.traced, Options(threads=1), None, 0).race(ec.Auto(), None)
    for number, entry in enumerate(race.entries):
        sources = [n for n, each in race.entrants.items() if each.entry.name in entry.builds_on]
        if "try" in entry.name or (entry.builds_on and not sources):
            continue
        if sources:
            race._enter(number, sources[-1], race.entrants[sources[-1]].evolution.leader)
        elif number not in race.entrants:
            race._enter(number, -1, np.empty(0))
        if entrant := race.entrants.get(number):
            assert entrant.evolution.advance() and entrant.evolution.advance()
            yield entrant.evolution


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_every_entrant_evolves_and_its_saved_controller_is_judged_alike(seed, tmp_path):
    problem, tried = random_problem(seed), 0
    for evolution in entrants(problem):
        controller = evolution.task.finished(evolution.form, evolution.leader)
        controller.save(tmp_path / "controller.json")
        verdicts = [
            str(ec.validate(problem, each, scenarios=16, baselines=False, tolerances=False))
            for each in (controller, ec.load(tmp_path / "controller.json"))
        ]
        assert verdicts[0] == verdicts[1]
        tried += 1
    assert tried >= 2
