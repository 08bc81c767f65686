"""Properties of the sampled loop, linearised at each scenario's equilibrium.

The loop is broken at the plant's inputs, or `at` a named block's output or input with all else closed. `at` may list
several names, which are then broken together.

An unstable loop meets no limit on any of them. Its value then only grades how unstable it is.
"""

from __future__ import annotations

from evocontrol.errors import InputError
from evocontrol.model.specs import Margin

UNSTABLE_PEAK = 1e6  # a peak from here up stands for an unstable loop


class PeakSensitivity(Margin):
    """Ms: the most that feedback amplifies a disturbance at any frequency. Usual limits are 1.4 to 2."""

    field, text, is_peak = "peak_sensitivity", "Ms {:.3g}", True


class ComplementarySensitivity(Margin):
    """Mt: the peak of |L / (1 + L)|, by which the closed loop resonates. Usual limits are 1.2 to 1.5."""

    field, text, is_peak = "complementary_sensitivity", "Mt {:.3g}", True


class GainMargin(Margin):
    """The factor by which the loop's gain may rise, or fall, before it is unstable. 2 is 6 dB."""

    field, text, least = "gain_margin", "gain ×{:.3g}", 1.0


class PhaseMargin(Margin):
    """The degrees of phase that the loop may lose, or gain, before it is unstable."""

    field, text = "phase_margin", "phase {:.3g}°"


class DelayMargin(Margin):
    """The seconds of further dead time that make the loop unstable."""

    field, text = "delay_margin", "delay {:.3g} s"


class DiskMargin(Margin):
    """α: each of the broken loops may change at once, by any factor (1 + δ/2) / (1 − δ/2) with a complex |δ| < α.

    So 0.67 allows gains from 1/2 to 2, or ±37° of phase, or a blend of the two.
    """

    field, text = "disk_margin", "disk {:.3g}"


class Bandwidth(Margin):
    """The gain crossover, in rad/s: the lowest frequency at which the loop's gain falls through 1."""

    field, text, is_robustness = "bandwidth", "bandwidth {:.3g} rad/s", False


class Instability(Margin):
    """0 for a stable loop. Otherwise the growth rates of its unstable poles, summed, times the problem's duration."""

    field, is_peak, is_robustness = "instability", True, False

    def __init__(self, at: None = None) -> None:
        if at is not None:
            raise InputError("Instability() is that of the whole closed loop, so it takes no at=.")
        super().__init__()


MARGINS = {kind.__name__: kind for kind in Margin.__subclasses__()}
