"""Links in the manual, and the code's references to it, lead somewhere."""

import re
from urllib.parse import urlsplit

import pytest

from tests.docs.pages import CODE_BLOCK, PAGES
from tests.support.needs import ROOT


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each relative link and picture."""
    links = map(urlsplit, re.findall(r'(?:\]\(|src=")([^)"]+)', prose_of(page)))
    relative = (link for link in links if not link.scheme)
    return [((page.parent / link.path).resolve() if link.path else page, link.fragment) for link in relative]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_their_anchors_exist(page):
    for target, anchor in links_of(page):
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), f"{target.name} has no #{anchor}"


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) <= {target for target, _ in links_of(readme)}


def test_the_pages_that_the_code_names_exist():
    folders = [*(ROOT / "src/sightd").iterdir(), ROOT / "benchmarks", ROOT / "training"]
    files = [*(file for folder in folders for file in folder.glob("**/*.py")), *(ROOT / "systemd").glob("sightd.*")]
    named = {name for file in files for name in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert "docs/configuration.md" in named
    assert [name for name in named if not (ROOT / name).exists()] == []
