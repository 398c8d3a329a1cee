import argparse
from pathlib import Path

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import print_line
from sightd.core.messages import to_json


def register(commands: Commands) -> None:
    arm = add_command(commands, "arm", "let the running daemon send alerts", _arm)
    arm.add_argument("--show", dest="armed", action="store_const", const=None, default=True, help="change nothing")
    disarm = add_command(commands, "disarm", "stop the alerts, but go on detecting and recording", _arm)
    disarm.set_defaults(armed=False)
    detection = add_command(commands, "detection", "switch cameras' detection on or off, or show it", _detection)
    detection.add_argument("state", nargs="?", choices=("on", "off"), help="without it, nothing changes")
    detection.add_argument("--camera", help="default: all")
    for parser in (arm, disarm, detection):
        parser.add_argument("--config", type=Path, help="the daemon's YAML file, if several daemons are running")


def _arm(arguments: argparse.Namespace) -> int:
    from sightd.daemon.control import ask_daemon

    armed = ask_daemon(arguments.config, "arm", armed=arguments.armed)
    print_line(to_json({"armed": armed}) if arguments.json else "armed" if armed else "disarmed")
    return 0


def _detection(arguments: argparse.Namespace) -> int:
    from sightd.daemon.control import ask_daemon

    wanted = None if arguments.state is None else arguments.state == "on"
    for name, is_on in ask_daemon(arguments.config, "detection", camera=arguments.camera, on=wanted).items():
        text = f"{name}: detection is {'on' if is_on else 'off'}"
        print_line(to_json({"camera": name, "detecting": is_on}) if arguments.json else text)
    return 0
