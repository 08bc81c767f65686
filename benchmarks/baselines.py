"""The classical designs beside an evolved PID, on `process`."""

import evocontrol as ec
from benchmarks.runs import budget
from benchmarks.table import Table


def row(title, design, wins=False):
    peak = next(finding.value for finding in design.findings if finding.label == "PeakSensitivity()")
    standing = "yes, and wins" if wins else "yes" if design.feasible else "no"
    return [title, f"{design.objective.value:.3f}", f"{peak:.2f}", standing]


def tables(quick):
    problem, family, search = ec.builtin("process")
    verdict = ec.validate(problem, ec.evolve(problem, family, search, **budget(quick)).controller, tolerances=False)
    rivals = [row(design.title, design, design.wins) for design in verdict.baselines if not design.reason]
    yield Table("baselines", ["Design", "IAE", "Ms", "Feasible"], [row("Evolved PID", verdict), *rivals])
