"""Turns the tabs and no-break spaces that editors and web pages put in YAML into the spaces that it requires."""

import re
from collections.abc import Iterator

import yaml

_TAB_WIDTH, _NARROW_TAB_WIDTH = 8, 2
_NO_BREAK_SPACE = "\u00a0"


def content_lines(text: str) -> list[tuple[int, str]]:
    """The numbered lines that are neither blank nor a comment."""
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()[:1] not in ("", "#")]


def expand_indents(text: str) -> str:
    return re.sub(r"(?m)^[^\S\n]+", lambda indent: indent[0].expandtabs(_TAB_WIDTH).replace(_NO_BREAK_SPACE, " "), text)


def replace_separators(text: str) -> str:
    """Replaces the tabs and no-break spaces between values, never those inside one. May raise `yaml.YAMLError`."""
    spaced = text.replace("\t", " ").replace(_NO_BREAK_SPACE, " ")
    if spaced == text:
        return text
    characters = list(spaced)
    for token in yaml.scan(spaced, yaml.SafeLoader):
        if isinstance(token, yaml.ScalarToken):
            value = slice(token.start_mark.index, token.end_mark.index)
            characters[value] = text[value]
    return "".join(characters)


def find_ambiguous_indent(text: str) -> int | None:
    """The first line whose nesting depends on the width of a tab, in a file that indents with tabs and spaces."""
    lines = content_lines(text.replace(_NO_BREAK_SPACE, " "))
    if not any(re.match(r"\t* ", line) for _, line in lines):
        return None
    enclosing: list[tuple[int, int]] = []
    for number, indent in _indents(lines):
        narrow, wide = len(indent.expandtabs(_NARROW_TAB_WIDTH)), len(indent.expandtabs(_TAB_WIDTH))
        for outer_narrow, outer_wide in enclosing:
            if (narrow < outer_narrow, narrow > outer_narrow) != (wide < outer_wide, wide > outer_wide):
                return number
        enclosing = [*(columns for columns in enclosing if columns < (narrow, wide)), (narrow, wide)]
    return None


def _indents(lines: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The text before each place at which a block may start: a line's content, and what follows a list's dash."""
    for number, line in lines:
        # A line that starts with a bracket opens no block, and is often aligned with spaces.
        if start := re.match(r"([ \t]*+)(?![][{}])(-[ \t]+(?=\w))?", line):
            yield number, start[1]
            if start[2]:
                yield number, start[1] + start[2].replace("\t", " ")
