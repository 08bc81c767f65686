import math

import msgspec
import numpy as np
import pytest

import evocontrol as ec
from evocontrol.model.picture import Part, Picture
from evocontrol.model.traced import TracedProblem

Shape = ec.Shape
SIGNALS = {"x": [0.5], "u": [-2.0], "y": [0.75], "true": [0.5], "p": [3.0], "r": [1.0]}


def traced(picture):
    plant = ec.Plant(lambda t, x, u, p: [u.f], states=["a"], inputs=["f"], params={"size": 3.0}, picture=picture)
    return ec.Problem(plant, dt=0.1, duration=1, setpoints={"a": 1.0}, minimize=ec.IAE("a")).traced


def numbers(picture):
    return traced(picture).picture.at(0.25, SIGNALS)


def test_a_picture_sees_the_whole_snapshot():
    found = numbers(lambda s: Shape.line((s.t, s.x.a), (s.u.f, s.y.a), (s.p.size, s.target("a"))))
    assert found.tolist() == [0.25, 0.5, -2.0, 0.75, 3.0, 1.0]


def test_shapes_lie_where_geometry_says():
    box = numbers(lambda s: [Shape.box((1, 2), (4, 2), angle=math.pi * s.x.a)])
    np.testing.assert_allclose(box, [2, 0, 2, 4, 0, 4, 0, 0], atol=1e-12)
    assert numbers(lambda s: [Shape.circle((1, 2), s.u.f)]).tolist() == [1, 2, 2]
    assert numbers(lambda s: [Shape.arrow((1, 2), (0, s.u.f))])[:4].tolist() == [1, 2, 1, 0]
    spring = numbers(lambda s: [Shape.spring((0, 1), (s.p.size, 1), 0.2)]).reshape(-1, 2)
    np.testing.assert_allclose([*spring[0], *spring[-1], *np.ptp(spring, axis=0)], [0, 1, 3, 1, 3, 0.4])


def test_a_saved_picture_follows_arrays_without_the_function():
    problem = traced(lambda s: [Shape.circle((s.x.a if s.x.a > 0 else 0, math.cos(s.x.a)), 1, color="green")])
    picture = msgspec.json.decode(msgspec.json.encode(problem), type=TracedProblem).picture
    assert picture.parts == (Part("circle", "green", 0, 3),)
    found = picture.at(np.zeros(2), {**SIGNALS, "x": [np.array([-1.0, 2.0])]})
    np.testing.assert_allclose(found, [[0, 2], np.cos([-1, 2]), [1, 1]])


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (lambda s: None, "list of shapes"),
        (lambda s: [(0, 1)], "list of shapes"),
        (lambda s: [Shape.line([(0, 0), (1, 1)])], "at least 2 points"),
        (lambda s: [Shape.circle(s.x.a, 1)], "pair"),
        (lambda s: [Shape.circle((0, 0), 1, color="gray")], "Did you mean 'grey'"),
        (lambda s: [Shape.line((0, 0), (1, 1), width=s.x.a)], "fixed number"),
        (lambda s: [Shape.line((0, 0), (1, 1), width=2 if s.x.a > 0 else 3)], "must not depend"),
        (lambda s: [Shape.line((0, 0), (1, 1))] * 600, "1,000 points"),
    ],
)
def test_mistakes_are_named(picture, message):
    with pytest.raises(ec.InputError, match=message):
        traced(picture)


def test_a_damaged_picture_is_refused():
    saved = msgspec.to_builtins(traced(lambda s: Shape.circle((0, 0), 1)).picture)
    for change in ({"color": "url(x)"}, {"size": 4}, {"kind": "line", "size": 4}):
        with pytest.raises(msgspec.ValidationError):
            msgspec.convert({**saved, "parts": [{**saved["parts"][0], **change}]}, Picture)
