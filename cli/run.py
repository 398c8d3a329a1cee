import argparse
from pathlib import Path

from sightd.cli.arguments import Commands, add_command


def register(commands: Commands) -> None:
    parser = add_command(commands, "run", "watch the configured cameras and publish what is seen", run, json=False)
    parser.add_argument("config", type=Path, help="a YAML file")


def run(arguments: argparse.Namespace) -> int:
    from sightd.daemon.signals import SighupHandler

    # Before the slow imports, during which a reload would otherwise end the daemon.
    sighup = SighupHandler()
    from sightd.daemon.supervisor import run_daemon

    run_daemon(arguments.config, sighup)
    return 0
