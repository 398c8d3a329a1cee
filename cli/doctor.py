import argparse
from collections.abc import Iterator
from typing import Any

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import print_line
from sightd.core.messages import describe_problems, to_json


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
        # Set the status before printing, since a reader such as `head` may cut the output short.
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
    for device in section["devices"]:
        yield f"{device['number']}: {device['name']}"
        kind = f"{device['type'].upper()} {'with' if device['fp16'] else 'without'} fp16"
        yield f"   {kind}; {device['platform']}, {device['driver']}"
        memory = f"{device['memory_bytes'] / 1e6:,.0f} MB of {'main' if device['shares_memory'] else 'its own'} memory"
        buffer = f"{device['max_buffer_bytes'] / 1e6:,.0f} MB a buffer"
        yield f"   {device['compute_units']} compute unit(s); {memory}, {buffer}"
        yield f"   work-groups of {device['max_work_group']:,}; {device['local_bytes'] // 1024:,} KiB of local memory"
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
    for check in section["checks"]:
        name = check["backend"] if check["device"] is None else f"{check['backend']} {check['device']}"
        outcome = {"passed": "{precision} passed, within {error:.0e}", "failed": "{precision} FAILED: {reason}"}
        yield f"{name:9} {outcome.get(check['result'], 'unavailable: {reason}').format_map(check)}"


def _runtime_lines(section: dict[str, Any]) -> Iterator[str]:
    for runtime in section["runtimes"]:
        state = f"FAILED: {runtime['failure']}" if runtime["failure"] else ", ".join(runtime["devices"]) or "installed"
        yield f"{runtime['runtime']}: {state}"
        yield from (f"warning: {warning}" for warning in runtime["warnings"])


def _camera_lines(section: dict[str, Any]) -> Iterator[str]:
    yield from (f"{camera['source']}: {camera['description']}" for camera in section["cameras"])
    if section["failure"]:
        yield f"FAILED: {section['failure']}"
    elif not section["cameras"]:
        yield 'none was found; "sightd doctor URL" tries one on the network'
    yield from (f"warning: {warning}" for warning in section["warnings"])


def _board_lines(section: dict[str, Any]) -> Iterator[str]:
    yield from (f"{zone['name']}: {zone['celsius']:.0f} C" for zone in section["zones"])
    yield from (f"CPU {cpu['cpus']}: up to {cpu['allowed_mhz']} MHz, {cpu['governor']}" for cpu in section["cpus"])
    if not section["zones"] and not section["cpus"]:
        yield "it reports no temperature and no CPU frequency"
    yield from (f"warning: {warning}" for warning in section["warnings"])


def _daemon_lines(section: dict[str, Any]) -> Iterator[str]:
    if not section["writable"]:
        yield f"warning: this user cannot write in the state folder, {section['path']}"
    if not section["daemons"]:
        yield "none of this user is running; for the service, run this with sudo"
    for daemon in section["daemons"]:
        yield daemon["config"]
        for name, output in daemon.get("outputs", {}).items():
            yield f"  {name}: {output['queued']:,} waiting, {output['lost']:,} lost"
        yield from (f"  FAILED: {problem}" for problem in describe_problems(daemon))


def _probe_lines(section: dict[str, Any]) -> Iterator[str]:
    if not section["ok"]:
        yield f"FAILED: {section['reason']}"
        return
    rate = f", {section['fps']:.3g} frames a second" if section["fps"] else ""
    yield f"{section['width']}x{section['height']} {section['format']}{rate}" if section["width"] else "no picture yet"
    if section["damaged"]:
        yield f"warning: {section['damaged']} damaged frame(s)"


_SECTIONS = {
    "opencl": ("OpenCL devices", _opencl_lines),
    "cache": ("Cache", _cache_lines),
    "backends": ("Backends, against numpy", _backend_lines),
    "runtimes": ("Runtimes", _runtime_lines),
    "cameras": ("Cameras", _camera_lines),
    "board": ("Board", _board_lines),
    "daemons": ("Daemons", _daemon_lines),
    "probe": ("{camera} ({source})", _probe_lines),
}
