import subprocess
import sys

import pytest

from benchmarks import measure
from benchmarks.table import ROOT, Table, count, typical
from benchmarks.timing import evocontrol, python

PAGE = "Before\n\n<!-- table one -->\nold\n<!-- end -->\n\nBetween\n\n<!-- table two -->\n<!-- end -->\n"


@pytest.fixture
def page(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "page.md").write_text(PAGE)
    return tmp_path / "docs" / "page.md"


def test_a_table_replaces_only_its_own_place_and_names_its_command(page, tmp_path):
    for rows in [["first", 1]], [[r"|V| \1", 12345]]:
        Table("one", ["What", "Count"], rows, "In sum.").write("engine", tmp_path)
    table = "| What | Count |\n|---|---|\n| \\|V\\| \\1 | 12,345 |\n\nIn sum. From `python -m benchmarks engine`."
    assert page.read_text() == PAGE.replace("old", f"\n{table}\n")


@pytest.mark.parametrize("text", ["", PAGE + PAGE, PAGE.replace("old\n<!-- end -->", "old")])
def test_a_table_without_exactly_one_place_changes_nothing(page, tmp_path, text):
    page.write_text(text)
    with pytest.raises(LookupError, match="table one"):
        Table("one", ["What"], [["x"]]).write("engine", tmp_path)
    assert page.read_text() == text


def test_a_table_without_a_place_is_printed_and_so_are_the_rest(monkeypatch, capsys):
    tables = [Table("nowhere", ["What"], [["first"]]), Table("engine", ["What"], [["second"]])]
    monkeypatch.setattr(sys.modules[Table.__module__], "tables", lambda quick: tables, raising=False)
    monkeypatch.setitem(measure.MODULES, "trial", Table.__module__)
    assert not measure.measure("trial", quick=True, write=False)
    printed = capsys.readouterr()
    assert "| first |" in printed.out and "| second |" in printed.out and "table nowhere" in printed.err


def test_counts_and_typical_values():
    assert count([True, False, True]) == "2 of 3"
    assert typical([9, 1, 2]) == "2.0 (9.0)"


def test_a_crash_is_not_timed_as_if_it_were_a_run():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        python("-c", "1 / 0", statuses=(0, 1))
    with pytest.raises(RuntimeError, match="status 2"):
        evocontrol("no-such-command")


def test_quick_figures_cannot_be_written_into_the_docs():
    line = [sys.executable, "-m", "benchmarks", "latency", "--quick", "--write"]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2 and "not allowed" in done.stderr
