import copy

import numpy as np
import pytest

from evocontrol.errors import InputError
from evocontrol.trace.named import Named

x = Named("state", ["angle", "speed"], [1.0, 2.0])


def test_access():
    angle, speed = x
    assert (angle, speed, len(x), x[-1], x["angle"], x.speed) == (1, 2, 2, 2, 1, 2)
    assert (x.get("speed"), x.get("mass", 5), "angle" in x, "mass" in x) == (2, 5, True, False)
    assert x[::-1].tolist() == [2, 1]
    assert dict(copy.deepcopy(x)) == {"angle": 1, "speed": 2}


def test_any_name_is_an_attribute():
    names = ["count", "index", "values", "keys", "get", "T", "size", "kind", "names", "_x"]
    vector = Named("state", names, range(len(names)))
    assert [getattr(vector, name) for name in names] == list(vector) == np.array(vector).tolist()


def test_array_arithmetic():
    assert (np.array([[0, 1], [2, 0]]) @ x).tolist() == [2, 2]
    assert (2 * x - [1, 1]).tolist() == [1, 3]
    assert np.clip(x, 0, 1.5).dtype == np.concatenate([x, x]).dtype == np.sin(x).dtype == float
    assert np.linalg.norm(x) == np.sqrt(5)


def test_unknown_names():
    with pytest.raises(InputError, match=r"Unknown state 'sped'\. Did you mean 'speed'"):
        x["sped"]
    with pytest.raises(InputError, match="Unknown param 'T'"):
        _ = Named("param", ["k"], [1.0]).T
    assert not hasattr(x, "sped")
