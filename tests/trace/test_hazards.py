from types import SimpleNamespace

import numpy as np
import pytest

from evocontrol.errors import InputError
from evocontrol.trace.tracer import call, trace

SETTINGS, MATRIX = SimpleNamespace(doubled=True), np.eye(2)


def traced(function):
    return trace(lambda values: [call(function, *values)], 1)


def compared(speed):
    fast = speed > 10
    return 1.0 if fast is True else 0.0


def matched(speed):
    match speed > 10:
        case False:
            return 0.0
    return 1.0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda speed: 2 * compared(speed), "fast is True else 0.0\nA condition"),
        (compared, "fast is True else 0.0\nA condition"),
        (matched, "case False:\nA condition"),
    ],
)
def test_code_that_would_take_the_wrong_branch_is_refused_with_its_line(function, message):
    with pytest.raises(InputError, match=message):
        traced(function)


def test_a_setting_may_be_compared_with_true():
    assert traced(lambda speed: 2 * speed if SETTINGS.doubled is True else speed)([3.0]) == [6.0]


def test_a_copy_of_an_outside_array_can_be_filled():
    def filled(speed):
        matrix = np.array(MATRIX)
        matrix[0, 1] = speed
        return matrix.sum()

    assert traced(filled)([3.0]) == [5.0]
