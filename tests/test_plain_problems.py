import evocontrol as ec
from benchmarks.plain.catalog import problems


def test_the_open_problems_trace_and_give_the_search_no_help():
    made = {name: make() for name, make in problems().items()}  # making a problem traces it
    assert len(made) == 24 + 6
    for name, problem in made.items():
        assert isinstance(problem, ec.Problem) and problem.require, name
        assert problem.features is None and problem.stop_at is None, name
