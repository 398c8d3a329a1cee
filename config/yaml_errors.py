"""Explains bad YAML without quoting it, since any line may hold a password."""

import re
from itertools import pairwise
from pathlib import Path

import yaml

from sightd.config.yaml_whitespace import content_lines
from sightd.core.errors import ConfigError

ADVICE_FOR_COMMA = 'expected "key: value" between the braces; put a value that holds a comma in quotes'


def syntax_error(cause: yaml.MarkedYAMLError, text: str, path: Path) -> ConfigError:
    lines = content_lines(text)
    mark = cause.problem_mark or cause.context_mark
    line = min(mark.line + 1 if mark else 1, lines[-1][0] if lines else 1)
    if any(number == line and written.lstrip().startswith("```") for number, written in lines):
        return ConfigError(f"{path}:{line}: remove the ``` lines, which belong to the page that this was copied from")
    # PyYAML notices a missing ": " only on the next line, so both lines are searched for one.
    with_line_above = [pair for pair in pairwise([(0, ""), *lines]) if pair[1][0] <= line]
    for (_, above), (number, written) in with_line_above[-2:]:
        key = re.match(r"\s*([\w-]+)(?::(?!//)\S|\s*=)", written)
        if key and not re.search(r"password:[\s|>-]*$", above):
            return ConfigError(f'{path}:{number}: write "{key[1]}: value", with a colon and then a space')
    start = cause.context_mark.line + 1 if cause.context_mark else line
    context = f" ({_without_quotations(cause.context)} from line {start})" if start != line else ""
    advice = "check the indentation and brackets, and put a value with special characters in single quotes"
    return ConfigError(f"{path}:{line}: not valid YAML: {_without_quotations(cause.problem)}{context}; {advice}")


def advice_for_lone_key(text: str) -> str:
    """Advice for a key with no value between braces. The key is not repeated, as it may be half a password."""
    if key := re.fullmatch(r"([a-z_]+):[^@/][^@]*|([a-z_]+):/[^@/][^@]*", text):
        return f'put a space after "{key[1] or key[2]}:"'
    if text.isdecimal():
        return "a number stands alone after a comma; for a decimal comma write a point"
    return ADVICE_FOR_COMMA


def _without_quotations(text: str | None) -> str:
    """Removes what PyYAML quotes from the file, such as the "alias" that a password with a leading * seems to be."""
    text = re.sub(r",? but (found|got) .*", "", text or "")
    return text if "expected" in text and "codec" not in text else re.sub(r""" ?['"].*['"]""", "", text)
