import re
from pathlib import Path

import pytest

import evocontrol as ec
from evocontrol.cli.main import app

ROOT = Path(__file__).parents[1]


def test_the_reference_lists_every_name_and_command():
    listed = set(re.findall(r"`([\w]+)", (ROOT / "docs/reference.md").read_text(encoding="utf-8")))
    assert not {*ec.__all__, *app.commands} - listed


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
