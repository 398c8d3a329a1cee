"""YAML as a tree of text with line numbers.

No value is given a type here. The schema does that, so `no`, `12:30` and `0123` stay as they were written.
"""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from sightd.config.yaml_errors import ADVICE_FOR_COMMA, advice_for_lone_key, syntax_error
from sightd.config.yaml_whitespace import expand_indents, find_ambiguous_indent, replace_separators
from sightd.core import limits
from sightd.core.errors import ConfigError, excerpt
from sightd.core.files import read_text
from sightd.core.secret import may_hold_password

SAVED_LINE, SAVED_PLACE = 0, "set on the page"
"""The line of an entry that comes from the page and not from the file, and its place in an error."""
_NULL_TAG, _MERGE_TAG = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_CUT_SHORT = re.compile(r"[^\S\n]+#\S| *,\S")
# PyYAML, unlike YAML, ends a value between braces at a "?", which many cameras' URLs have. So it is given
# this stand-in, which Unicode reserves for a program's internal use.
_QUESTION_MARK = "\ufdd0"


@dataclass(frozen=True)
class Entry:
    """A value and where it was written."""

    value: "str | list[Entry] | dict[str, Entry] | None" = field(repr=False)
    line: int
    """The line of its key, where it has one."""
    name: str
    """The keys that lead to it, joined by dots."""
    may_be_cut: bool = False
    """The value has no quotes, and a "#" or a comma that may have been meant as a part of it ends it."""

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
        """The value as plain text, lists and dicts."""
        if isinstance(self.value, dict):
            return {key: entry.plain() for key, entry in self.value.items()}
        return [entry.plain() for entry in self.value] if isinstance(self.value, list) else self.value


def in_long_form(place: Entry) -> Entry:
    """A zone or line may be given as its points alone, or with Frigate's word for them."""
    if not isinstance(keys := place.value, dict):
        return replace(place, value={"points": place})
    if "coordinates" in keys and "points" not in keys:
        return replace(place, value={"points" if key == "coordinates" else key: keys[key] for key in keys})
    return place


def read_tree(path: Path) -> Entry:
    text = read_text(path, limits.MAX_YAML_BYTES, ConfigError)
    if line := find_ambiguous_indent(text):
        raise ConfigError(f"{path}:{line}: a tab among spaces leaves the nesting unclear; indent with spaces")
    source = expand_indents(re.sub(r"(?<=\S)\?", _QUESTION_MARK, text))
    try:
        source = replace_separators(source)
        root = yaml.compose(source, yaml.SafeLoader)
    except yaml.MarkedYAMLError as cause:
        raise syntax_error(cause, text, path) from None
    except yaml.reader.ReaderError as cause:
        line = source.count("\n", 0, cause.position) + 1
        raise ConfigError(f"{path}:{line}: holds a control character; is this a YAML file?") from None
    except ValueError:
        raise ConfigError(f"{path}:1: holds an escape that names no character; use single quotes") from None
    except RecursionError:
        raise ConfigError(f"{path}:1: is nested deeper than the limit of {limits.MAX_YAML_DEPTH}") from None
    return _Builder(path, source).build(root, root.start_mark.line + 1, "", 0) if root else Entry(None, 1, "")


def _text_of(node: yaml.Node) -> str:
    return str(node.value).replace(_QUESTION_MARK, "?")


class _Builder:
    """Turns PyYAML's nodes into entries, following aliases and merges within the limits."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._text = text
        self._count = self._characters = 0
        self._is_cut_at: dict[int, bool] = {}

    def build(self, node: yaml.Node, line: int, name: str, depth: int) -> Entry:
        self._count += 1
        if self._count > limits.MAX_YAML_VALUES or depth > limits.MAX_YAML_DEPTH:
            raise ConfigError(
                f"{self._path}:{line}: with its aliases, this passes the limit of {limits.MAX_YAML_VALUES:,} "
                f"values or of {limits.MAX_YAML_DEPTH} levels"
            )
        self._count_text(line, node.tag, node.value if isinstance(node, yaml.ScalarNode) else "")
        if not node.tag.startswith("tag:yaml.org,2002:") or "/" in node.tag:
            raise ConfigError(f"{self._path}:{line}: {name}: tags are not supported; quote a value that starts with !")
        if isinstance(node, yaml.MappingNode):
            return Entry(self._mapping(node, name, depth), line, name)
        if isinstance(node, yaml.SequenceNode):
            items = [self.build(item, item.start_mark.line + 1, name, depth + 1) for item in node.value]
            return Entry(items, line, name)
        if re.search("[\0\ud800-\udfff]", node.value):
            raise ConfigError(
                f"{self._path}:{line}: {name}: holds an escape that names no character; use single quotes"
            )
        return Entry(None if node.tag == _NULL_TAG else _text_of(node), line, name, self._may_be_cut(node))

    def _count_text(self, line: int, *texts: str) -> None:
        """An alias takes a few bytes to write, and costs as much to read as all that it stands for."""
        self._characters += sum(map(len, texts))
        if self._characters > limits.MAX_YAML_CHARACTERS:
            raise ConfigError(
                f"{self._path}:{line}: with its aliases, this passes the limit of "
                f"{limits.MAX_YAML_CHARACTERS:,} characters"
            )

    def _may_be_cut(self, node: yaml.Node) -> bool:
        if (end := node.end_mark.index) not in self._is_cut_at:
            self._is_cut_at[end] = bool(_CUT_SHORT.match(self._text, end))
        return isinstance(node, yaml.ScalarNode) and node.style is None and self._is_cut_at[end]

    def _is_lone_key(self, key: yaml.Node, value: yaml.Node) -> bool:
        return value.value == "" and self._text.find(":", key.end_mark.index, value.end_mark.index) < 0

    def _mapping(self, node: yaml.MappingNode, name: str, depth: int) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        lines: dict[str, int] = {}
        merged: dict[str, Entry] = {}
        # Braces or a comma in a password with no quotes turn its pieces into keys.
        in_password = "password" in name.split(".")[1:] and bool(node.flow_style)
        for key_node, value in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, yaml.ScalarNode) or not (key := _text_of(key_node)).isprintable():
                raise ConfigError(f"{self._path}:{line}: a key must be plain text on one line")
            self._count_text(line, name, key)
            if node.flow_style and self._is_lone_key(key_node, value):
                names_source = re.match("(env|file|credential):", key)
                advice = ADVICE_FOR_COMMA if in_password and not names_source else advice_for_lone_key(key)
                raise ConfigError(f"{self._path}:{line}: {name}: {advice}")
            is_private = in_password or may_hold_password(key) or re.search(r"[@?=&]|:/", key)
            shown = "..." if is_private else key if len(key) <= limits.MAX_NAME else f"{key[:20]}..."
            full_name = f"{name}.{shown}" if name else shown
            if key in lines:
                problem = f"duplicate key {excerpt(shown)}, first on line {lines[key]}; keep one"
                raise ConfigError(f"{self._path}:{line}: {full_name}: {problem}")
            lines[key] = line
            if key_node.tag == _MERGE_TAG:
                merged = self._merged(self.build(value, line, name, depth + 1))
            else:
                entries[key] = self.build(value, line, full_name, depth + 1)
            if node.flow_style and self._may_be_cut(value):
                in_password = in_password or key == "password" or may_hold_password(_text_of(value))
        return merged | entries

    def _merged(self, entry: Entry) -> dict[str, Entry]:
        merged: dict[str, Entry] = {}
        for part in reversed(entry.as_list()):
            if not isinstance(part.value, dict):
                raise ConfigError(f"{self._path}:{entry.line}: << takes an alias of a mapping, such as *defaults")
            merged |= part.value
        return merged
