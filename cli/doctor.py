import argparse
from collections.abc import Iterator
from typing import Any

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import print_line
from sightd.core.messages import to_json


def register(commands: Commands) -> None:
    add_command(commands, "doctor", "list the GPUs, say what they lack, and check every backend", doctor)


def doctor(arguments: argparse.Namespace) -> int:
    from sightd.daemon.doctor.sections import examine

    arguments.status = 0

    def show(section: dict[str, Any]) -> None:
        # Known before printing, since a reader such as `head` may cut that short.
        arguments.status |= not section["ok"]
        if arguments.json:
            print(to_json(section))
            return
        title, lines = _SECTIONS[section["section"]]
        print(title)
        for line in lines(section):
            print_line(f"  {line}")

    examine(show)
    return int(arguments.status)


def _opencl_lines(section: dict[str, Any]) -> Iterator[str]:
    if section["failure"]:
        yield f"FAILED: {section['failure']}"
    for it in section["devices"]:
        yield f"{it['number']}: {it['name']}"
        yield f"   {it['type'].upper()} {'with' if it['fp16'] else 'without'} fp16; {it['platform']}, {it['driver']}"
        memory = f"{it['memory_bytes'] / 1e6:,.0f} MB of {'main' if it['shares_memory'] else 'its own'} memory"
        yield f"   {it['compute_units']} compute unit(s); {memory}, {it['max_buffer_bytes'] / 1e6:,.0f} MB a buffer"
        yield f"   work-groups of {it['max_work_group']:,}; {it['local_bytes'] // 1024:,} KiB of local memory"
    yield from (f"left out: {reason}" for reason in section["left_out"])
    chosen = section["chosen"]
    yield f'"backend: opencl" {"has no device" if chosen is None else f"takes device {chosen}"}'
    if section["auto_considers"]:
        yield f'"backend: auto" takes device {chosen} for a model that it runs rightly, and faster than the CPU'
    else:
        yield f'"backend: auto" stays on the CPU, as {section["auto_reason"]}'
    yield from (f"advice: {step}" for step in section["advice"])


def _cache_lines(section: dict[str, Any]) -> Iterator[str]:
    if section["writable"]:
        yield f"{section['path']} is writable"
    else:
        yield f"{section['path']} cannot be written: {section['reason']}"
        yield "advice: set XDG_CACHE_HOME to a writable folder, or every start builds and measures GPU kernels again"


def _backend_lines(section: dict[str, Any]) -> Iterator[str]:
    for it in section["checks"]:
        name = it["backend"] if it["device"] is None else f"{it['backend']} {it['device']}"
        outcome = {"passed": "{precision} passed, within {error:.0e}", "failed": "{precision} FAILED: {reason}"}
        yield f"{name:9} {outcome.get(it['result'], 'unavailable: {reason}').format_map(it)}"


_SECTIONS = {
    "opencl": ("OpenCL devices", _opencl_lines),
    "cache": ("Cache", _cache_lines),
    "backends": ("Backends, against numpy", _backend_lines),
}
