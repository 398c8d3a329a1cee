"""Parses the command line, and turns errors into messages and exit codes.

Each command imports its machinery when it runs, so that `--help` and `watch` start at once.
"""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from sightd.cli import (
    bench,
    check,
    demo,
    detect,
    doctor,
    eval,
    events,
    frigate,
    init,
    keep,
    link,
    mark,
    models,
    notify,
    reload,
    replay,
    run,
    score,
    service,
    switches,
    watch,
)
from sightd.core.errors import ConfigError, SightdError
from sightd.core.log import log_to_stderr
from sightd.core.registry import blame_package

_ENDINGS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sightd", description="Finds objects in camera pictures.")
    parser.add_argument("--version", action="version", version=f"sightd {version('sightd')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    every = (
        demo,
        init,
        run,
        reload,
        link,
        switches,
        notify,
        watch,
        events,
        keep,
        mark,
        check,
        detect,
        replay,
        score,
        bench,
        eval,
        doctor,
        models,
        service,
        frigate,
    )
    for command in every:
        command.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")

    def end(number: int, _: object) -> None:
        sys.exit(0 if arguments.handler is run.run else 128 + number)

    # An exception, so that half-written files are removed. Under nohup, a hang-up stays ignored.
    endings = [number for number in _ENDINGS if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, end) for number in endings}
    try:
        return int(arguments.handler(arguments))
    except ConfigError as error:
        print(error, file=sys.stderr)
        return os.EX_CONFIG
    except SightdError as error:
        print(f"sightd: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("sightd: there is not enough memory; use a smaller model, size or picture", file=sys.stderr)
        return 1
    except Exception as error:
        if fault := blame_package(error):
            print(f"sightd: {fault}", file=sys.stderr)
            return 1
        if not isinstance(error, OSError):
            raise
        # Python would complain again when it flushes standard output at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # A reader such as `head` has had enough, which is fine unless files were still to be drawn.
        if isinstance(error, BrokenPipeError) and not getattr(arguments, "draw", None):
            return int(getattr(arguments, "status", 0))
        print(f"sightd: {error.filename or 'stopped early'}: {error.strerror or error}", file=sys.stderr)
        return 1
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
