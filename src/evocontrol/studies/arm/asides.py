"""What the paper remarks on in passing."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

import evocontrol as ec
from evocontrol.problems import arm
from evocontrol.studies.arm import figures
from evocontrol.studies.arm.learning import SUMMARY, ArmCondition, ArmExperiments, medians, problem
from evocontrol.studies.arm.limit import least_total
from evocontrol.studies.statistics import difference
from evocontrol.studies.study import Study

_FULL_SIGNAL = 10.0  # the actuator's tanh of this is 1
_SHOWN_CASE = 5  # 3.4 kg over 1.733 m
_LONG_STEP = 0.2  # seconds, for the trial of slow control
_FIRST_LAWS = 5_000  # random laws, which show what a first generation is like


def _switching(f: Any, g: Any, m: Any) -> list[Any]:
    """Full force towards the target until it is as far off as full braking would take, V |V| / 2."""
    return [_FULL_SIGNAL * np.sign(f.X - f.V * abs(f.V) / 2)]


def bang_bang(study: Study, bench: ArmExperiments) -> None:
    motions = {}
    for noisy in (False, True):
        evolved, cases = bench.primary[ArmCondition(3, True, noisy)], arm.CASES * (bench.runs if noisy else 1)
        motions["bang-bang", noisy] = bench.record(problem(noisy), ec.Law(_switching), np.empty((1, 0)), cases)
        motions["polynomial", noisy] = bench.record(
            problem(noisy), evolved.family, evolved.genes[[evolved.best]], cases
        )
    rates = {key: (motion.swings / motion.seconds)[0] for key, motion in motions.items()}
    study.section(
        "A bang-bang law",
        "Full force towards the target and then full braking, with the switch judged anew at each step, beside the "
        f"best polynomial of order 3 with Cn. With noise, each of the 8 cases is run {bench.runs} times.",
    )
    study.table(
        "bang-bang",
        ["Law", "Noise", "Episodes that succeed (%)", "Median swings a second"],
        (
            [law, "yes" if noisy else "no", 100 * motion.succeeded.mean(), np.median(rates[law, noisy])]
            for (law, noisy), motion in motions.items()
        ),
    )
    traces = {law: motion.force[0, _SHOWN_CASE] for (law, noisy), motion in motions.items() if noisy}
    study.figure("bang-bang", partial(figures.forces, traces, problem().dt, 2.5), "3.4 kg over 1.733 m, with noise.")
    switching, evolved_rates = rates["bang-bang", True], rates["polynomial", True]
    study.claim(
        "Under noise a bang-bang law switches wildly, and the polynomial much less.",
        difference(switching, evolved_rates).higher,
        f"A median of {np.median(switching):.1f} swings a second against {np.median(evolved_rates):.1f} "
        f"({difference(switching, evolved_rates)}). Without noise the bang-bang law makes "
        f"{np.median(rates['bang-bang', False]):.1f}.",
    )


def other_speed(study: Study, bench: ArmExperiments) -> None:
    usual = bench.primary[ArmCondition(3, True, False)]
    other = bench.learned("other v_max", problem(speed_scale=math.sqrt(2)), arm.polynomial())
    study.section("The other v_max", "The speed by which V is divided; order 3 with Cn and no noise.")
    study.table("other-speed", ["v_max", *SUMMARY], [["√(F L / m)", *usual.row()], ["√(2 F L / m)", *other.row()]])
    peak = ec.Peak(lambda s: abs(s.x.v) / np.sqrt(s.p.max_force * s.r.x / s.p.mass)) * ec.Succeeded()
    low, high = np.transpose(list(arm.RANGES.values()))
    laws = bench.rng("first laws").uniform(low, high, (_FIRST_LAWS, len(low)))
    watched = arm.problem().replace(minimize=peak)
    fastest = ec.evaluate(watched, arm.polynomial(3, False), laws, threads=bench.options.threads).cost.max(axis=1)
    study.claim(
        "A law can succeed with |V| above 1 under the paper's v_max, but not under the other.",
        1 < fastest.max() <= math.sqrt(2),
        f"Of {_FIRST_LAWS:,} laws drawn as for a first generation, {(fastest > 1).sum()} pass 1 in a case that they "
        f"solve. The largest |V| is {fastest.max():.2f}, which the other v_max makes {fastest.max() / 2**0.5:.2f}.",
    )
    study.claim(
        "The other v_max would make good laws easier to find.",
        difference(other.total, usual.total).lower,
        f"Median {medians(other.total, usual.total)}.",
    )


def long_step(study: Study, bench: ArmExperiments) -> None:
    keys = [ArmCondition(3, normalised, False) for normalised in (False, True)]
    slow = {
        key: bench.learned(f"slow {key}", problem(dt=_LONG_STEP), arm.polynomial(3, key.normalised)) for key in keys
    }
    usual = {key: bench.primary[key] for key in keys}
    study.section(
        "A step of 0.2 s",
        f"Without noise. At this step the least possible total is {least_total(_LONG_STEP):.1f} s.",
    )
    study.table(
        "long-step",
        ["Law", "Step (s)", *SUMMARY],
        ([key.law, w.problem.dt, *w.row()] for key in keys for w in (usual[key], slow[key])),
    )
    totals, solved = (
        [np.concatenate([getattr(w, column) for w in group.values()]) for group in (slow, usual)]
        for column in ("total", "solved")
    )
    study.claim(
        "A step of 0.2 s is far too long.",
        difference(*totals).higher,
        f"Median {medians(*totals)}. {solved[0].sum()} of {len(solved[0])} winners solve all 8 cases, "
        f"against {solved[1].sum()} at 0.02 s.",
    )
