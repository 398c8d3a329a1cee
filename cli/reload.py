import argparse
from pathlib import Path

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import print_line


def register(commands: Commands) -> None:
    summary = "make the running daemon read its configuration again, and wait for the outcome"
    parser = add_command(commands, "reload", summary, reload, json=False)
    parser.add_argument("config", type=Path, nargs="?", help="the daemon's YAML file, if several daemons are running")


def reload(arguments: argparse.Namespace) -> int:
    from sightd.daemon.control import request_reload

    print_line(f"reloaded {request_reload(arguments.config)}")
    return 0
