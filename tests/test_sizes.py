import pytest

from benchmarks.sizes.capped import Usage, capped
from benchmarks.sizes.growth import row
from benchmarks.sizes.jobs import JOBS
from benchmarks.sizes.oversized import REQUESTS, refusal
from benchmarks.sizes.refusals import names, stated

# These take seconds to build, so only the benchmark tries them.
SLOW = {"Operations", "Points in a table", "Cells of a sheet"}


def test_every_stated_limit_has_a_request():
    assert list(stated()) == list(REQUESTS)


@pytest.mark.parametrize("what", [what for what in REQUESTS if what not in SLOW])
def test_one_past_a_stated_limit_is_refused_with_that_limit(what, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    limit = stated()[what]
    message = refusal(what, limit + 1)
    assert names(message, limit), message


def test_a_limit_is_not_found_inside_a_larger_number():
    assert names("at most 1,000, but", 1000)
    assert not names("at most 1,000,000", 1000)


@pytest.mark.parametrize(
    ("code", "fault"),
    [("exit(1)", ""), ("1 / 0", "status 1"), ("while True: pass", "timed out"), ("bytes(2**31)", "out of memory")],
)
def test_a_process_that_crashes_or_passes_a_cap_is_not_taken_for_a_result(code, fault, tmp_path):
    assert capped("-c", code, seconds=1, gigabytes=1, cwd=tmp_path).fault == fault


@pytest.mark.parametrize(
    ("large", "kept"),
    [
        (Usage(10, 500, "", ""), True),
        (Usage(11, 50, "", ""), False),
        (Usage(2, 501, "", ""), False),
        (Usage(1, 50, "", "timed out"), False),
    ],
)
def test_growth_faster_than_the_job_is_marked(large, kept):
    cells, linear = row(JOBS[0], (4, 40), [Usage(1, 50, "", ""), large])
    assert linear == kept == ("**" not in "".join(cells))
