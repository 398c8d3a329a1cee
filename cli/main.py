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

from sightd.cli import bench, check, detect, models, run, watch
from sightd.core.errors import ConfigError, SightdError
from sightd.core.log import log_to_stderr


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sightd", description="Finds objects in camera pictures.")
    parser.add_argument("--version", action="version", version=f"sightd {version('sightd')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (run, watch, check, detect, bench, models):
        command.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    # An exception, so that half-written files are removed.
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(getattr(arguments, "status_on_term", 143)))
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
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    finally:
        signal.signal(signal.SIGTERM, previous)
