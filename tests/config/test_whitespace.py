"""Tabs, no-break spaces and question marks, against what stock PyYAML reads from the same file with plain spaces."""

import random

import pytest
import yaml

from sightd.config.tree import read_tree
from sightd.core.errors import ConfigError


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.yaml").write_text(text)
        return read_tree(tmp_path / "a.yaml").plain()

    return read


@pytest.mark.parametrize("space", [" ", "\t", "\u00a0"], ids=["space", "tab", "no-break-space"])
@pytest.mark.parametrize("value", ["a\u00a0b", "\u00a0a\tb\t", "a:\t#b?\u00a0?", "? a"], ids=ascii)
def test_text_in_quotes_is_never_changed(read, space, value):
    text = f"a:_'{value}'_#_it's\nb:_{{c:_\"{value}\",_d?:_[e?f]}}_\n".replace("_", space)
    assert read(text) == {"a": value, "b": {"c": value, "d?": ["e?f"]}}


def test_a_no_break_space_inside_a_bare_or_a_block_value_stays(read):
    assert read("a:\u00a0b\u00a0c\u00a0\nd:\t|\n\te\u00a0f\tg?\n") == {"a": "b\u00a0c", "d": "e\u00a0f\tg?\n"}


def test_a_list_may_be_aligned_with_spaces_under_tabs(read):
    assert read("a:\n\tb: [[1],\n       [2]]\n\tc:\n\t- d: 3\n\t  e: 4\n") == {
        "a": {"b": [["1"], ["2"]], "c": [{"d": "3", "e": "4"}]}
    }


@pytest.mark.parametrize(
    ("text", "line"),
    [("a:\n    b:\n\tc: 1\n", 3), ("a:\n\tb:\n\t\tc: 1\n        d: 2\n", 4), ("a:\n  - b:\n\t\tc: 1\n", 3)],
)
def test_nesting_that_depends_on_a_tabs_width_is_refused_at_its_line(read, text, line):
    with pytest.raises(ConfigError, match=f"a.yaml:{line}: a tab among spaces"):
        read(text)


def test_mixed_indents_are_read_only_as_every_editor_shows_them(read):
    chance, indents = random.Random(0), ["", "  ", "    ", "        ", "\t", "\t\t", "\t  ", "  \t"]
    accepted = 0
    for _ in range(600):
        text = "a:\n  b:\n" + "".join(
            f"{chance.choice(indents)}{chance.choice(['', '', '- '])}{key}:\n" for key in "cde"
        )
        try:
            found = read(text)
        except ConfigError:
            continue
        accepted += "\t" in text
        for width in (2, 3, 4, 8):
            assert found == yaml.safe_load(text.expandtabs(width)), text
    assert accepted > 15
