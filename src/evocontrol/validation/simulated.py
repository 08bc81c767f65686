"""The verdict on a controller for a simulator that is stepped in Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from evocontrol.controllers.choice import deciding
from evocontrol.controllers.controller import Controller
from evocontrol.errors import InputError
from evocontrol.external.rollouts import CRASHED, CUT, HUNG, RAISED, TERMINATED, TRUNCATED
from evocontrol.model.interface import Interface
from evocontrol.validation.confidence import CONFIDENCE, allowed_misses, bootstrap_bound, least_rate
from evocontrol.validation.findings import Finding, Validation

if TYPE_CHECKING:
    from evocontrol.external.session import Session

PASS_RATE = 0.99  # the share of episodes that must not break
SEEN_SEEDS = 2**30  # a run trains and selects on lower seeds, and is validated on higher ones
_STREAM = 2  # of the seed's random numbers, apart from training's
_FEWEST = 100  # episodes of a verdict on a random simulator
_USUAL = 1000  # and where they are cheap
_QUICK = 250_000  # steps that the verdict at the end of a run may take
_THOROUGH = 1_000_000  # and that `validate` may take
_BREAKS = {RAISED: "ended in an error", CRASHED: "crashed", HUNG: "hung"}


def check_fit(own: Interface, scored: Interface) -> None:
    """Refuse a controller that was made for other signals than the simulator's."""
    interface = deciding(scored)

    def outline(of: Interface) -> str:
        if interface.action is None:
            names = (", ".join(group) for group in (of.readings + of.setpoints, of.input_names))
            return "reads {} and drives {}, every {:g} s".format(*names, of.dt)
        options = [f"{choice.count} from {choice.first}" for choice in of.action.choices] if of.action else []
        kind = f"choices ({', '.join(options)})" if options else "real inputs"
        return f"has {len(of.readings) + len(of.setpoints)} readings and {len(of.inputs)} {kind}"

    if outline(own) != outline(interface):
        raise InputError(f"The controller {outline(own)}, but the simulator {outline(interface)}.")


def judge(
    session: Session, controller: Controller, seed: int, episodes: int | None = None, thorough: bool = False
) -> Validation:
    """On 1,000 fresh episodes by default, or as few as 100 if they are long."""
    if not isinstance(controller, Controller):
        raise InputError(f"Expected a controller, such as result.controller or ec.load(path), but got {controller!r}.")
    check_fit(controller.design.interface, session.simulator.interface)
    count = episodes or (_USUAL if session.is_random(controller) else 1)
    seeds = SEEN_SEEDS + np.random.default_rng([seed, _STREAM]).permutation(max(count, 1 << 20))[:count]
    parts = [session.play_controller(controller, seeds[: episodes or _FEWEST])]
    fit = int((_THOROUGH if thorough else _QUICK) * parts[0].results.size / parts[0].steps) // _FEWEST * _FEWEST
    if len(more := seeds[parts[0].results.size : fit]):
        parts.append(session.play_controller(controller, more))
    results, errors = np.concatenate([part.results[0] for part in parts]), [e for part in parts for e in part.errors]
    tried, sound = len(results), results["ending"] < RAISED
    lasted = Finding(
        kind="failure", label="Episode ran without breaking", met=len(errors) <= allowed_misses(tried, PASS_RATE),
        tried=tried, passed=tried - len(errors), rate_bound=least_rate(int(sound.sum()), tried) if tried > 1 else None,
        worst={"seed": int(seeds[sound.argmin()])} if errors else None,
    )  # fmt: skip
    objective = _objective(results["cost"][sound], seeds[:tried][sound], session.is_environment)
    notes = [_endings(results["ending"], session.limit)] if session.is_environment else []
    if errors:
        notes.append(breaks_text(np.bincount(results["ending"]), errors[0]) + " They are left out of the cost.")
    return Validation(
        feasible=lasted.met, cost=objective.value or 0.0, scenarios=tried, failures=len(errors),
        confidence=CONFIDENCE if count > 1 else None, pass_rate=PASS_RATE, objective=objective,
        findings=(lasted, *_goals(session, objective.value or 0.0)), notes=tuple(filter(None, notes)),
    )  # fmt: skip


def _objective(costs: np.ndarray, seeds: np.ndarray, is_return: bool) -> Finding:
    label = "Minus the return" if is_return else "The function's value"
    if not len(costs):
        return Finding(kind="cost", label=label, met=True, value=np.inf)
    mean, bound, detail = float(costs.mean()), None, ""
    if len(costs) > 1:
        bound = bootstrap_bound(mean, lambda picks: costs[picks].mean(axis=1), len(costs))
        word, values = ("Return", 0.0 - costs) if is_return else ("Cost", costs)
        detail = (
            f"{word}: mean {values.mean():.6g}, standard deviation {values.std(ddof=1):.3g}, "
            f"from {values.min():.6g} to {values.max():.6g}. The worst episode has seed {seeds[costs.argmax()]}."
        )
    return Finding(
        kind="cost", label=label, met=True, statistic="mean", value=mean, value_bound=bound, tried=len(costs),
        worst={"seed": int(seeds[costs.argmax()])}, detail=detail,
        percentiles=tuple(np.percentile(costs, np.arange(0, 101, 5)).tolist()) if len(costs) > 1 else (),
    )  # fmt: skip


def _goals(session: Session, cost: float) -> list[Finding]:
    goals = []
    if (threshold := getattr(session.simulator, "reward_threshold", None)) is not None:
        label = "Return, against the environment's threshold"
        goals.append(
            Finding(
                kind="trial",
                label=label,
                met=-cost >= threshold,
                decisive=False,
                sense=">=",
                limit=threshold,
                value=0.0 - cost,
            )
        )
    if (goal := session.simulator.stop_at) is not None:
        goals.append(
            Finding(kind="trial", label="Cost", met=cost <= goal, decisive=False, sense="<=", limit=goal, value=cost)
        )
    return goals


def _endings(endings: np.ndarray, limit: int | None) -> str:
    words = {
        TERMINATED: "terminated",
        TRUNCATED: "truncated by the environment",
        CUT: f"cut off at the limit of {limit:,} steps (steps= sets it)",
    }
    counts = [f"{count:,} {text}" for ending, text in words.items() if (count := (endings == ending).sum())]
    return f"Episodes: {', '.join(counts)}." if counts else ""


def breaks_text(endings: Sequence[int] | np.ndarray, first: str) -> str:
    """`endings` counts the episodes by how they ended, and `first` is the seed and cause of one that broke."""
    counts = [f"{endings[n]:,} {text}" for n, text in _BREAKS.items() if n < len(endings) and endings[n]]
    cause = " ".join(line for line in first.splitlines() if not line.startswith(" ")).rstrip(".")  # less the source
    return f"Of {sum(endings):,} episodes, {', '.join(counts)}. The first, {cause}."
