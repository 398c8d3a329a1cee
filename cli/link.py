import argparse
from pathlib import Path

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import print_line
from sightd.core.errors import SightdError


def register(commands: Commands) -> None:
    parser = add_command(
        commands, "link", "print a link that signs a browser in to the daemon's page", link, json=False
    )
    parser.add_argument("config", type=Path, nargs="?", help="the daemon's YAML file, if several daemons are running")


def link(arguments: argparse.Namespace) -> int:
    from sightd.daemon.control import ask_daemon

    if not (links := ask_daemon(arguments.config, "links")):
        raise SightdError('the daemon is still starting, or has no page; for one, add "web:" under "outputs:"')
    for address in links:
        print_line(address)
    return 0
