import argparse
from collections.abc import Iterator
from typing import Any

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import print_line
from sightd.core.messages import to_json


def register(commands: Commands) -> None:
    parser = add_command(commands, "doctor", "check the GPUs, backends, cameras and board, or probe a camera", doctor)
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="probe only this: a device, a URL without a login, or a .yaml configuration for all of its cameras",
    )


def doctor(arguments: argparse.Namespace) -> int:
    from sightd.daemon.tools.doctor.sections import examine, examine_sources

    arguments.status = 0

    def show(section: dict[str, Any]) -> None:
        # Known before printing, since a reader such as `head` may cut that short.
        arguments.status |= not section["ok"]
        if arguments.json:
            print(to_json(section))
            return
        title, lines = _SECTIONS[section["section"]]
        print_line(title.format_map(section))
        for line in lines(section):
            print_line(f"  {line}")

    if arguments.sources:
        examine_sources(arguments.sources, show)
    else:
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


def _camera_lines(section: dict[str, Any]) -> Iterator[str]:
    yield from (f"{it['source']}: {it['description']}" for it in section["cameras"])
    if section["failure"]:
        yield f"FAILED: {section['failure']}"
    elif not section["cameras"]:
        yield 'none was found; "sightd doctor URL" tries one on the network'
    yield from (f"warning: {it}" for it in section["warnings"])


def _board_lines(section: dict[str, Any]) -> Iterator[str]:
    yield from (f"{it['name']}: {it['celsius']:.0f} C" for it in section["zones"])
    yield from (f"CPU {it['cpus']}: up to {it['allowed_mhz']} MHz, {it['governor']}" for it in section["cpus"])
    if not section["zones"] and not section["cpus"]:
        yield "it reports no temperature and no CPU frequency"
    yield from (f"warning: {it}" for it in section["warnings"])


def _probe_lines(section: dict[str, Any]) -> Iterator[str]:
    if not section["ok"]:
        yield f"FAILED: {section['reason']}"
        return
    rate = f", {section['fps']:.3g} frames a second" if section["fps"] else ""
    yield f"{section['width']}x{section['height']} {section['format']}{rate}"
    if section["damaged"]:
        yield f"warning: {section['damaged']} damaged frame(s)"


_SECTIONS = {
    "opencl": ("OpenCL devices", _opencl_lines),
    "cache": ("Cache", _cache_lines),
    "backends": ("Backends, against numpy", _backend_lines),
    "cameras": ("Cameras", _camera_lines),
    "board": ("Board", _board_lines),
    "probe": ("{camera} ({source})", _probe_lines),
}
