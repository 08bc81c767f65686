import json

import pytest

import evocontrol as ec
from evocontrol.files import decode_document, encode_document
from evocontrol.model.traced import TracedProblem

PLANT = ec.Plant(lambda t, x, u, p: [u.q - p.a * x.h], states=["h"], inputs=["q"], params={"a": 1, "b": 2})
PROBLEM = ec.Problem(PLANT, dt=0.1, duration=1, setpoints={"h": 1}, require=[ec.IAE("h") <= 1])


def opened(*route, value):
    document = part = json.loads(encode_document("problem", 1, PROBLEM.traced))
    for key in route[:-1]:
        part = part[key]
    part[route[-1]] = value
    return decode_document(json.dumps(document).encode(), "problem.json", "problem", 1, TracedProblem)


def test_a_sound_change_is_read():
    assert opened("pass_rate", value=0.5).pass_rate == 0.5


@pytest.mark.parametrize(
    ("route", "value"),
    [
        (("quantities", -1), "other"),
        (("params", 0), "b"),
        (("interface", "setpoints", 0), "other"),
        (("deadbands", 0), "nan"),
        (("resolutions", 0), -1),
        (("pass_rate",), "nan"),
        (("pass_rate",), 7),
        (("cases",), [{"q.delay": "nan"}]),
        (("scoring", "measures", 0, "source"), "other"),
        (("scoring", "measures", 0, "source"), 1),
        (("scoring", "requirements", 0, "limit"), "nan"),
    ],
)
def test_what_no_problem_could_hold_is_refused_when_read(route, value):
    with pytest.raises(ec.InputError, match=r"problem\.json is damaged"):
        opened(*route, value=value)
