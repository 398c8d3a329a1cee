import argparse
import time
from pathlib import Path

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import print_line
from sightd.core.errors import SightdError
from sightd.core.messages import Message, to_json


def register(commands: Commands) -> None:
    parser = add_command(commands, "mark", "mark an event as false, so that its camera ignores that thing there", mark)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("event", nargs="?", help='an id from "sightd events --json" or "sightd watch --json"')
    action.add_argument("--last", action="store_true", help="mark the latest event")
    action.add_argument("--list", action="store_true", help="show the marks")
    action.add_argument("--undo", metavar="EVENT", help="remove a mark")
    parser.add_argument("--camera", help="with --last or --list, only this camera")
    parser.add_argument("--config", type=Path, help="the daemon's YAML file, if several daemons are running")


def mark(arguments: argparse.Namespace) -> int:
    from sightd.daemon.control import ask_daemon

    if arguments.camera is not None and not (arguments.last or arguments.list):
        raise SightdError("--camera goes with --last or --list")
    if arguments.list:
        verb, marks = "", ask_daemon(arguments.config, "marks", camera=arguments.camera)
    elif arguments.undo is not None:
        verb, marks = "unmarked ", [ask_daemon(arguments.config, "unmark", event=arguments.undo)]
    else:
        verb, marks = "marked ", [ask_daemon(arguments.config, "mark", event=arguments.event, camera=arguments.camera)]
    for found in marks:
        print_line(to_json(found) if arguments.json else verb + _describe(found))
    return 0


def _describe(found: Message) -> str:
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(found["time"]))
    box = " ".join(f"{edge:.2f}" for edge in found["box"])
    return f"{found['event']}  {when}  {found['camera']}  {found['label']} at [{box}]"
