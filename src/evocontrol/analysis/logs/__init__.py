"""From a test log to a model of the plant."""

from evocontrol.analysis.logs.fit import Fit, fit_log
from evocontrol.analysis.logs.log import Log, read_log
from evocontrol.analysis.logs.process import ProcessModel

__all__ = ["Fit", "Log", "ProcessModel", "fit_log", "read_log"]
