import numpy as np
import pytest
from mapping import Mapped

from evocontrol.errors import InputError
from evocontrol.trace.graph import Graph

# Of (a, b), () and (c,): a - c, b < c, the constant 7, and b.
GRAPH = Graph((2, 0, 1), (7.0,), (("sub", (0, 2)), ("lt", (1, 2))), (4, 5, 3, 1))


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("rows", [0, 1, 7, 8, 9, 100])
def test_any_number_of_rows(rows, precision):
    a, b, c = table = np.random.default_rng(rows).integers(-9, 9, (3, rows))
    result = Mapped(GRAPH, precision, lanes=8)(table[:2].T, np.empty((rows, 0)), table[2:].T)
    assert result.dtype == np.float64
    np.testing.assert_array_equal(result, np.column_stack([a - c, b < c, np.full(rows, 7), b]))


def test_a_graph_without_arguments_or_outputs():
    assert Mapped(Graph((), (2.0,), (), (0,)))().tolist() == [[2.0]]
    assert Mapped(Graph((1,), (), (), ()))(np.ones((3, 1))).shape == (3, 0)


@pytest.mark.parametrize("shapes", [[(4, 2), (4, 0)], [(4, 2), (4, 0), (5, 1)], [(4, 2), (4, 0), (4,)]])
def test_wrong_shapes_are_refused(shapes):
    with pytest.raises(ValueError, match="columns"):
        Mapped(GRAPH)(*map(np.zeros, shapes))


def test_an_unknown_precision_is_refused():
    with pytest.raises(InputError, match="float16"):
        Mapped(GRAPH, "float16")
