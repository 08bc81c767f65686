"""Properties of the sampled loop, broken at the plant's input and linearised at each scenario's equilibrium.

An unstable loop meets no limit on any of them. Its value then only grades how unstable it is.
"""

from __future__ import annotations

from evocontrol.model.specs import Margin

UNSTABLE_PEAK = 1e6  # a PeakSensitivity from here up stands for an unstable loop


class PeakSensitivity(Margin):
    """Ms: the most that feedback amplifies a disturbance at any frequency. Usual limits are 1.4 to 2."""


class GainMargin(Margin):
    """The factor by which the loop's gain may rise, or fall, before it is unstable. 2 is 6 dB."""


class PhaseMargin(Margin):
    """The degrees of phase that the loop may lose, or gain, before it is unstable."""


class DelayMargin(Margin):
    """The seconds of further dead time that make the loop unstable."""


class Instability(Margin):
    """0 for a stable loop. Otherwise the growth rates of its unstable poles, summed, times the problem's duration."""


MARGINS = frozenset(kind.__name__ for kind in Margin.__subclasses__())
