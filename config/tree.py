"""YAML as a tree of text with line numbers.

No value is given a type here. The schema does that, so `no`, `12:30` and `0123` stay as they were written.
"""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import yaml

from sightd.core import limits
from sightd.core.errors import ConfigError, excerpt
from sightd.core.files import read_text
from sightd.core.secret import may_hold_password

_NULL_TAG, _MERGE_TAG = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
# What is copied from a web page has these for spaces.
_NO_BREAK_SPACE = "\u00a0"
_CLOSE_BEHIND = re.compile(r"[^\S\n]+#\S| *,\S")
_ADVICE_FOR_COMMA = 'expected "key: value" between the braces; put a value that holds a comma in quotes'


@dataclass(frozen=True)
class Entry:
    value: "str | list[Entry] | dict[str, Entry] | None" = field(repr=False)
    line: int
    """The line of its key, where it has one."""
    name: str
    """The keys that lead to it, joined by dots."""
    may_be_cut: bool = False
    """It has no quotes, and a comment or a comma follows so closely that it may have been meant as a part."""

    def get(self, key: str) -> "Entry | None":
        """The entry under a key, or None if this is not a mapping with that key."""
        return self.as_dict().get(key)

    def as_dict(self) -> "dict[str, Entry]":
        """The entries of a mapping. Any other value has none."""
        return self.value if isinstance(self.value, dict) else {}

    def as_list(self) -> "list[Entry]":
        """The items of a list. Any other value counts as a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def plain(self) -> object:
        if isinstance(self.value, dict):
            return {key: entry.plain() for key, entry in self.value.items()}
        return [entry.plain() for entry in self.value] if isinstance(self.value, list) else self.value


def read_tree(path: Path) -> Entry:
    text = read_text(path, limits.MAX_YAML_BYTES, ConfigError)
    text = re.sub(r"(?m)^[^\S\n]+", lambda indent: indent[0].replace(_NO_BREAK_SPACE, " "), text)
    indents = [(number, re.split(r"[^ \t]", line)[0]) for number, line in _content_lines(text)]
    tab_line = next((number for number, indent in indents if "\t" in indent), None)
    if tab_line is None or not any(" " in indent for _, indent in indents):
        return _parse(text, path, tab_width=8)
    # Tabs beside spaces are fine as long as a tab's width makes no difference.
    readings: list[Entry | str] = []
    for width in (2, 4, 8):
        try:
            readings.append(_parse(text, path, width))
        except ConfigError as error:
            readings.append(str(error))
    if any(reading != readings[0] for reading in readings):
        raise ConfigError(f"{path}:{tab_line}: a tab among spaces leaves the nesting unclear; indent with spaces")
    return _parse(text, path, tab_width=8)


def _content_lines(text: str) -> list[tuple[int, str]]:
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()[:1] not in ("", "#")]


class _Loader(yaml.SafeLoader):
    def peek(self, index: int = 0) -> str:
        """Steers the scanner only: a value is cut from the text itself, and keeps its own characters."""
        char: str = super().peek(index)
        # PyYAML, unlike YAML, ends a value inside braces at a "?", which many cameras' URLs have.
        if char == "?" and index:
            return "_"
        return " " if char in ("\t", _NO_BREAK_SPACE) else char


def _parse(text: str, path: Path, tab_width: int) -> Entry:
    text = re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(tab_width), text)
    try:
        root = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as cause:
        raise _syntax_error(cause, text, path) from None
    except yaml.reader.ReaderError as cause:
        line = text.count("\n", 0, cause.position) + 1
        raise ConfigError(f"{path}:{line}: holds a control character; is this a YAML file?") from None
    except ValueError:
        raise ConfigError(f"{path}:1: holds an escape that names no character; use single quotes") from None
    except RecursionError:
        raise ConfigError(f"{path}:1: is nested deeper than the limit of {limits.MAX_YAML_DEPTH}") from None
    return _Builder(path, text).build(root, root.start_mark.line + 1, "", 0) if root else Entry(None, 1, "")


def _syntax_error(cause: yaml.MarkedYAMLError, text: str, path: Path) -> ConfigError:
    """PyYAML's own text is left out, because it quotes the line, which may hold a password."""
    lines = _content_lines(text)
    mark = cause.problem_mark or cause.context_mark
    line = min(mark.line + 1 if mark else 1, lines[-1][0] if lines else 1)
    for (_, above), (number, written) in [it for it in pairwise([(0, ""), *lines]) if it[1][0] <= line][-2:]:
        key = re.match(r"\s*([\w-]+)(?::(?!//)\S|\s*=)", written)
        if key and not re.search(r"password:[\s|>-]*$", above):
            return ConfigError(f'{path}:{number}: write "{key[1]}: value", with a colon and then a space')
    start = cause.context_mark.line + 1 if cause.context_mark else line
    context = f" ({_without_quotations(cause.context)} from line {start})" if start != line else ""
    advice = "check the indentation and brackets, and put a value with special characters in single quotes"
    return ConfigError(f"{path}:{line}: not valid YAML: {_without_quotations(cause.problem)}{context}; {advice}")


def _without_quotations(text: str | None) -> str:
    """PyYAML quotes what it found, such as the "alias" that a password with a leading * seems to be."""
    text = re.sub(r",? but (found|got) .*", "", text or "")
    return text if "expected" in text and "codec" not in text else re.sub(r""" ?['"].*['"]""", "", text)


def _advice_for_lone_key(text: str) -> str:
    """Inside braces, what follows a comma is a key. It is not repeated, as it may be half a password."""
    if key := re.fullmatch(r"([a-z_]+):[^@/][^@]*|([a-z_]+):/[^@/][^@]*", text):
        return f'put a space after "{key[1] or key[2]}:"'
    if text.isdecimal():
        return "a number stands alone after a comma; for a decimal comma write a point"
    return _ADVICE_FOR_COMMA


class _Builder:
    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._text = text
        self._count = 0

    def build(self, node: yaml.Node, line: int, name: str, depth: int) -> Entry:
        self._count += 1
        if self._count > limits.MAX_YAML_VALUES or depth > limits.MAX_YAML_DEPTH:
            raise ConfigError(
                f"{self._path}:{line}: with its aliases, this passes the limit of {limits.MAX_YAML_VALUES:,} "
                f"values or of {limits.MAX_YAML_DEPTH} levels"
            )
        if not node.tag.startswith("tag:yaml.org,2002:") or "/" in node.tag:
            raise ConfigError(f"{self._path}:{line}: {name}: tags are not supported; quote a value that starts with !")
        if isinstance(node, yaml.MappingNode):
            return Entry(self._mapping(node, name, depth), line, name)
        if isinstance(node, yaml.SequenceNode):
            return Entry([self.build(it, it.start_mark.line + 1, name, depth + 1) for it in node.value], line, name)
        if re.search("[\0\ud800-\udfff]", node.value):
            raise ConfigError(
                f"{self._path}:{line}: {name}: holds an escape that names no character; use single quotes"
            )
        return Entry(None if node.tag == _NULL_TAG else node.value, line, name, self._may_be_cut(node))

    def _may_be_cut(self, node: yaml.Node) -> bool:
        is_bare = isinstance(node, yaml.ScalarNode) and node.style is None
        return is_bare and bool(_CLOSE_BEHIND.match(self._text, node.end_mark.index))

    def _mapping(self, node: yaml.MappingNode, name: str, depth: int) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        lines: dict[str, int] = {}
        merged: dict[str, Entry] = {}
        # Braces or a comma in a password with no quotes turn its pieces into keys.
        in_password = "password" in name.split(".")[1:] and bool(node.flow_style)
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode) or not key.value.isprintable():
                raise ConfigError(f"{self._path}:{line}: a key must be plain text on one line")
            if (
                node.flow_style
                and value.value == ""
                and ":" not in self._text[key.end_mark.index : value.end_mark.index]
            ):
                is_own = re.match("(env|file|credential):", key.value)
                advice = _ADVICE_FOR_COMMA if in_password and not is_own else _advice_for_lone_key(key.value)
                raise ConfigError(f"{self._path}:{line}: {name}: {advice}")
            is_private = in_password or may_hold_password(key.value) or re.search(r"[@?=&]|:/", key.value)
            shown = "..." if is_private else key.value
            full_name = f"{name}.{shown}" if name else shown
            if key.value in lines:
                problem = f"duplicate key {excerpt(shown)}, first on line {lines[key.value]}; keep one"
                raise ConfigError(f"{self._path}:{line}: {full_name}: {problem}")
            lines[key.value] = line
            if key.tag == _MERGE_TAG:
                merged = self._merged(self.build(value, line, name, depth + 1))
            else:
                entries[key.value] = self.build(value, line, full_name, depth + 1)
            if node.flow_style and self._may_be_cut(value):
                in_password = in_password or key.value == "password" or may_hold_password(value.value)
        return merged | entries

    def _merged(self, entry: Entry) -> dict[str, Entry]:
        merged: dict[str, Entry] = {}
        for part in entry.value if isinstance(entry.value, list) else [entry]:
            if not isinstance(part.value, dict):
                raise ConfigError(f"{self._path}:{entry.line}: << takes an alias of a mapping, such as *defaults")
            merged = part.value | merged
        return merged
