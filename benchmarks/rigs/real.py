"""`tune` on public logs of real plants, which are not part of this project. docs/logs.md says where each is from.

python -m benchmarks.rigs.real FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import evocontrol as ec
from benchmarks.table import Table
from evocontrol.identify.fitting.summary import HELD_OUT, fit_percent
from evocontrol.identify.logs.log import read_log
from evocontrol.identify.tuning.loop_log import LoopLog
from evocontrol.identify.tuning.structure import best_model

TWO_COLUMNS = {"input": 1, "output": 2}
LOGS = {
    "heater_step.csv": {},
    "heater_sine.csv": {},
    "heater_doublet_no_header.csv": {},
    "two_heaters.txt": {"input": 2, "output": 4},
    "two_heaters_both_moving.txt": {"input": [2, 3], "output": [4, 5]},
    "position_bursts.csv": {"input": "command", "output": "absolute"},
    "hairdryer.mat": {"sample_time": 0.08},
    "robotArm.mat": TWO_COLUMNS | {"sample_time": 1},
    "ballbeam.mat": TWO_COLUMNS | {"sample_time": 0.1},
    "heating_system.dat": {"time": 1, "input": 2, "output": 3},
    "buck_id.csv": {},
    "buck_valid.csv": {},
    "cascaded_tanks.csv": {"input": "uEst", "output": "yEst", "sample_time": 4},
}


def held_out_fit(path, options):
    """By simulation, on the last rows, of a model that was chosen and fitted without their readings."""
    log = read_log(path, **options)
    is_late = np.arange(len(log.times)) >= (1 - HELD_OUT) * len(log.times)
    early = LoopLog(replace(log, outputs=np.where(is_late, np.nan, log.outputs)), 0, 0, None)
    estimate = best_model(early).estimate
    points = estimate.experiment.points
    times, scaled = (
        np.concatenate([each[span] for span in points.spans])
        for each in (points.times, estimate.experiment.simulate(estimate.values[None])[0, 0])
    )
    is_late &= early.times <= times[-1]
    simulated = early.output_middle + early.output_half * np.interp(early.times[is_late], times, scaled)
    return fit_percent(log.outputs[0, is_late] - simulated, log.outputs[0, is_late])


def row(path, options):
    try:
        result = ec.tune(path, **options, threads=1)
    except ec.InputError as error:
        return [path.name, f"refused: {str(error).split('. ')[0]}", "", "", ""]
    fit, late = result.fit, held_out_fit(path, options)
    whole = f"{fit.rms_error:.3g} ({fit.percent:.0f}%{', one row ahead' * fit.is_predicted})"
    outcome = "feasible" if result.feasible else "not feasible"
    return [path.name, outcome, fit.model.kind, whole, f"{late:.0f}%" if late > 0 else "under 0"]


if __name__ == "__main__":
    rows = [row(Path(sys.argv[1], name), options) for name, options in LOGS.items()]
    print(Table("tune-real", ["Log", "Outcome", "Model", "RMS error (fit)", "Fit, held out"], rows).grid())
