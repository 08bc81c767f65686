"""What can be wrong with a loop at its target."""

from enum import IntEnum


class LoopFault(IntEnum):
    """From the mildest up."""

    NONE = 0
    FLAT = 1  # feedback has no slope at the loop's rest, though it acts further out; so there is no margin
    ADRIFT = 2  # a pole on the unit circle moves a signal of the task
    UNSTABLE = 3
    RESTLESS = 4  # the law finds no rest, or its Jacobian neither rests nor repeats; so there is no margin
    NO_EQUILIBRIUM = 5  # of the plant, which has margins all the same if it is linear
