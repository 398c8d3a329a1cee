import argparse
from pathlib import Path

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import print_line


def register(commands: Commands) -> None:
    group = commands.add_parser("service", help="install or remove the systemd service")
    actions = group.add_subparsers(required=True, metavar="ACTION")
    adding = add_command(actions, "install", "run a configuration as a service, now and at boot", install, json=False)
    adding.add_argument("config", type=Path, help="a YAML file, which stays where it is")
    adding.add_argument("--print", action="store_true", help="print the units, and change nothing")
    removing = add_command(actions, "uninstall", "stop the service and remove its units", uninstall, json=False)
    for parser in (adding, removing):
        parser.add_argument(
            "--root", type=Path, default=Path("/"), metavar="DIR", help="work on DIR/etc, and start or stop nothing"
        )


def install(arguments: argparse.Namespace) -> int:
    from sightd.daemon.tools.service import installer

    if arguments.print:
        units = installer.units_for(arguments.config, arguments.root)
        print("\n".join(f"# {name}\n{text}" for name, text in units.items()), end="")
        return 0
    for path in installer.install(arguments.config, arguments.root):
        print_line(f"wrote {path}")
    print('To read the socket or the history, run "sudo usermod --append --groups sightd $USER" and log in again.')
    return 0


def uninstall(arguments: argparse.Namespace) -> int:
    from sightd.daemon.tools.service import installer

    for line in [f"removed {path}" for path in installer.uninstall(arguments.root)] or ["no service is installed"]:
        print_line(line)
    return 0
