"""PI and PID control: diagrams of `pid` blocks that wire themselves."""

from evocontrol.controllers.diagram.pid import Gains
from evocontrol.controllers.pid.family import (
    PI,
    PID,
    PIDForm,
    in_named_form,
    is_pid,
    loop_gains,
    pid_controller,
    with_gains,
)

__all__ = ["PI", "PID", "Gains", "PIDForm", "in_named_form", "is_pid", "loop_gains", "pid_controller", "with_gains"]
