import argparse
from pathlib import Path

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import print_line
from sightd.core.messages import to_json


def register(commands: Commands) -> None:
    parser = add_command(commands, "keep", "keep an event, its picture and its clip beyond every limit", keep)
    parser.add_argument("event", help='an id from "sightd events --json"')
    parser.add_argument("--undo", action="store_true", help="let the limits delete it again")
    parser.add_argument("--config", type=Path, help='a configuration or a history, as for "sightd events"')


def keep(arguments: argparse.Namespace) -> int:
    from sightd.daemon.tools.events import find_history
    from sightd.plugins.outputs.history.changes import keep_event

    event = keep_event(find_history(arguments.config), arguments.event, not arguments.undo)
    if arguments.json:
        print(to_json(event))
    else:
        files = filter(None, (event.get("picture"), event.get("clip"), *event.get("later_clips", ())))
        print_line("  ".join([f"{event['id']} is {'no longer kept' if arguments.undo else 'kept'}", *files]))
    return 0
