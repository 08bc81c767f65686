"""Verdicts on the random loops of tests/differential, beside a dense simulation and a lifted model."""

import numpy as np

import evocontrol as ec
from benchmarks.runs import on_all_cores
from benchmarks.table import Table, count
from tests.differential.loops import draw_loop
from tests.differential.metrics import KINDS
from tests.differential.verdicts import PUSHED, compare, push

LOOPS = range(510)
SEARCHED_LOOPS = range(1000, 1050)
BINDING = 0.97  # a winner that uses this share of its limit was held back by it


def loops_table(seeds):
    traits = [draw_loop(seed).traits for seed in seeds]
    rows = [[name, sum(each[name] for each in traits)] for name in traits[0]]
    return Table("differential-loops", ["Loops that are", "Number"], rows, f"There are {len(seeds)} in all.")


def unless_refused(check, seed):
    try:
        return check(seed)
    except ec.InputError:
        return None


def verdicts_table(by_seed):
    rows, comparisons = [], [each for found in by_seed.values() for each in found or ()]
    for kind in [*KINDS, "fail", "Stability", "Ms"]:
        own = [each for each in comparisons if each.kind == kind]
        errors = np.abs([each.error for each in own if each.error is not None])
        sizes = [f"{np.quantile(errors, share):.2%}" if errors.size else "" for share in (0.5, 1)]
        wrong = [int(sum(getattr(each, way) for each in own)) for way in ("is_unsafe", "is_cautious")]
        rows.append([kind if kind in ("Stability", "Ms") else f"`{kind}`", len(own), *wrong, *sizes])
    columns = ["Spec", "Loops", "Met wrongly", "Missed wrongly", "Median error", "Largest error"]
    wrong = sorted({each.seed for each in comparisons if each.is_unsafe or each.is_cautious})
    refused = [seed for seed, found in by_seed.items() if found is None]
    note = f"Seeds with a wrong verdict: {', '.join(map(str, wrong)) or 'none'}. "
    note += f"Seeds that are refused: {', '.join(map(str, refused)) or 'none'}."
    return Table("differential", columns, rows, note)


def searches_table(pushes):
    rows = []
    for kind in PUSHED:
        own = [each for each in pushes if each and each.kind == kind]
        shares = np.array([each.share for each in own if each.is_feasible])
        feasible, largest = count(each.is_feasible for each in own), f"{shares.max(initial=0):.2%}"
        rows.append([f"`{kind}`", feasible, int((shares > BINDING).sum()), int((shares > 1.01).sum()), largest])
    columns = ["Limit on", "Feasible", "Of those, on the limit", "Over it by 1%", "Largest share of the limit"]
    return Table("differential-searches", columns, rows)


def tables(quick):
    seeds, searched = (LOOPS[:4], SEARCHED_LOOPS[:5]) if quick else (LOOPS, SEARCHED_LOOPS)
    yield loops_table(seeds)
    found = on_all_cores(unless_refused, [(compare, seed) for seed in seeds])
    yield verdicts_table(dict(zip(seeds, found, strict=True)))
    yield searches_table(on_all_cores(unless_refused, [(push, seed) for seed in searched]))
