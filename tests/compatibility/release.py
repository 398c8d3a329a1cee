"""The release's examples and stored files, and ways to run today's sightd on them."""

import contextlib
import json
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.support.daemon import DEADLINE, SIGHTD

RELEASED = Path(__file__).with_name("released")


class Example(NamedTuple):
    language: str
    text: str


# By page and line, such as "rules.md:6".
EXAMPLES = {
    place: Example(language, text)
    for place, language, text in re.findall(
        r"(?ms)^## (\S+)\n\n```(\w*)\n(.*?)^```$", (RELEASED / "examples.md").read_text()
    )
}


def examples_in(*languages):
    return {place: example.text for place, example in EXAMPLES.items() if example.language in languages}


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def with_fields_of(expected, found):
    """`found` without the fields that were added since the release."""
    return {key: value for key, value in found.items() if key in expected}


@contextlib.contextmanager
def daemon_running(config="sightd.yaml"):
    """Stops the daemon with SIGTERM at the end, which it must take well."""
    with subprocess.Popen([*SIGHTD, "run", config]) as daemon:
        try:
            yield
            daemon.terminate()
            assert daemon.wait(DEADLINE) == 0
        finally:
            daemon.kill()
