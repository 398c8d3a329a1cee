"""The registries of installed sources, heads, runtimes, stages and outputs."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, get_args

from sightd.core.registry import Registry
from sightd.plugins.protocols import Head, Output, Pace, Runtime, Source, Stage


def _are_devices(devices: object) -> bool:
    return isinstance(devices, tuple) and all(re.fullmatch(r"/dev(/[\w*-][\w*.-]*)+", str(path)) for path in devices)


def _problems(protocol: type, plugin: Any) -> Iterator[str]:
    if not dataclasses.is_dataclass(getattr(plugin, "Options", None)):
        yield '"Options" must be a dataclass'
    if protocol is Source and getattr(plugin, "pace", None) not in get_args(Pace):
        yield f'"pace" must be one of {", ".join(get_args(Pace))}'
    if protocol is Runtime and not _are_devices(getattr(plugin, "devices", None)):
        yield '"devices" must be a tuple of paths under /dev'
    for name, model in vars(protocol).items():
        if inspect.isfunction(model) and not name.startswith("_"):
            method, is_async = getattr(plugin, name, None), inspect.iscoroutinefunction(model)
            if not callable(method) or inspect.iscoroutinefunction(method) != is_async:
                yield f'it needs {"an async" if is_async else "a plain"} method "{name}"'


SOURCES: Registry[type[Source]] = Registry("sightd.sources", "source", partial(_problems, Source))
HEADS: Registry[type[Head]] = Registry("sightd.heads", "head", partial(_problems, Head))
RUNTIMES: Registry[type[Runtime]] = Registry("sightd.runtimes", "runtime", partial(_problems, Runtime))
STAGES: Registry[type[Stage]] = Registry("sightd.stages", "stage", partial(_problems, Stage))
OUTPUTS: Registry[type[Output]] = Registry(
    "sightd.outputs",
    "output",
    partial(_problems, Output),
    extras={"deepstack": "web", "frigate": "frigate", "mqtt": "mqtt", "notify": "notify", "web": "web"},
)
