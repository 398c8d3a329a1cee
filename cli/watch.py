import argparse
import time
from pathlib import Path

from sightd.cli.arguments import Commands, add_command, bounded
from sightd.cli.printing import describe_detections, print_line
from sightd.core.messages import Message, to_json
from sightd.plugins.outputs.subscriber import subscribe


def register(commands: Commands) -> None:
    parser = add_command(commands, "watch", "print a running daemon's messages", watch)
    parser.add_argument("socket", nargs="?", type=Path, help="default: the service's socket, or else this user's")
    parser.add_argument(
        "--wait",
        type=bounded(float, 0, 86_400),
        default=10,
        metavar="SECONDS",
        help="how long to wait for a daemon that is still starting (default: 10)",
    )


def watch(arguments: argparse.Namespace) -> int:
    for message in subscribe(arguments.socket, wait=arguments.wait):
        if arguments.json:
            print(to_json(message))
        else:
            print_line(f"{time.strftime('%H:%M:%S', time.localtime(message.get('time')))} {_describe(message)}")
    return 0


def _describe(message: Message) -> str:
    match message["type"]:
        case "detections":
            return "{camera} frame {frame} ({age_ms} ms): ".format_map(message) + describe_detections(message)
        case "camera":
            return _state(message["camera"], message)
        case "hello":
            cameras = ", ".join(_state(name, status) for name, status in message["cameras"].items())
            return f"sightd {message['version']} runs {message['model']} on {message['backend']}; {cameras}"
        case "gap":
            return f"missed {message['missed']} messages by reading too slowly"
        case _:
            return to_json(message)


def _state(camera: str, status: Message) -> str:
    verb = "has" if status["state"] == "ended" else "is"
    return f"{camera} {verb} {status['state']}" + (f" ({status['reason']})" if "reason" in status else "")
