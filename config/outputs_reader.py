"""Reads `outputs`. A key holds one output's options, or a list of them to use that output several times."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sightd.config.document import Document
from sightd.config.schema import Plugin
from sightd.config.tree import Entry
from sightd.core import limits
from sightd.core.clips import Recording
from sightd.core.errors import excerpt, suggest


class OutputsReader:
    def __init__(self, document: Document, load_output: Callable[[str], Any], section: Entry | None) -> None:
        self._document = document
        self._read: list[tuple[Plugin, Entry]] = []
        default = {"socket": replace(document.root, value=None, name="outputs")}
        by_name = (document.mapping(section) if section else {}) or default
        count = sum(len(entry.as_list()) for entry in by_name.values())
        if section and count > limits.MAX_OUTPUTS:
            document.report(section, f"{count} outputs are more than the limit of {limits.MAX_OUTPUTS}")
            return
        for name, listed in by_name.items():
            with document.blame(listed):
                options_type = load_output(name).Options
                if not listed.as_list():
                    document.report(listed, "the list is empty; give it an item, or remove the key")
                for entry in listed.as_list():
                    document.check_keys(entry, options_type)
                    self._add(Plugin(name, document.read(entry, options_type)), entry)

    @property
    def outputs(self) -> tuple[Plugin, ...]:
        return tuple(output for output, _ in self._read)

    @property
    def labels(self) -> set[str]:
        """Those that the outputs' filters name."""
        filtered = (output.options for output in self.outputs if "labels" in getattr(output.options, "name_lists", ()))
        return {label for options in filtered for label in getattr(options, "labels", None) or ()}

    def recording_for(self, camera: str) -> Recording | None:
        """That of the first output which wants the camera's clips."""
        asks = (getattr(output.options, "recording_for", None) for output in self.outputs)
        return next(filter(None, (ask(camera) for ask in asks if ask)), None)

    def check_names(self, known: Mapping[str, set[str]]) -> None:
        """Reports unknown cameras, labels, zones and lines in filters, where a typo would silently match nothing."""
        for output, entry in self._read:
            for key in getattr(output.options, "name_lists", ()):
                for name in getattr(output.options, key) or ():
                    if name not in known[key]:
                        problem = f"{excerpt(name)} is not among the {key} in use; {suggest(name, known[key])}"
                        self._document.report(entry.get(key) or entry, problem)

    def _add(self, output: Plugin, entry: Entry) -> None:
        for other, other_entry in self._read:
            if shared := _shared_resource(output, other):
                problem = f'the output "{other.name}" also uses {shared}, on line {other_entry.line}; give each its own'
                self._document.report(entry, problem)
                break
        self._read.append((output, entry))


def _shared_resource(output: Plugin, other: Plugin) -> str | None:
    """Names what the two outputs would both use, if anything. Options are None when they were invalid."""
    if port := _shared_port(output.options, other.options):
        return f"port {port}"
    if output.name != other.name or output.options is None:
        return None
    destination = _destination(output.options)
    if destination and destination == _destination(other.options):
        return destination
    return "these options" if output.options == other.options else None


def _shared_port(options: object, other_options: object) -> int | None:
    listener, other_listener = getattr(options, "listens_on", None), getattr(other_options, "listens_on", None)
    if not listener or not other_listener:
        return None
    (address, port), (other_address, other_port) = listener, other_listener
    covers_both = address.version == other_address.version and (address.is_unspecified or other_address.is_unspecified)
    return port if port == other_port and (address == other_address or covers_both) else None


def _destination(options: object) -> str | None:
    """Where an output writes: its options' `writes_to`, which includes the defaults, or else their `path`."""
    destination = getattr(options, "writes_to", None)
    if destination is None and isinstance(path := getattr(options, "path", None), Path):
        destination = path
    return os.path.realpath(destination) if isinstance(destination, Path) else destination
