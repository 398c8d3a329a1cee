import argparse
import time
from pathlib import Path

from sightd.cli.arguments import Commands, add_command, bounded
from sightd.cli.printing import describe_detections, print_line
from sightd.core.messages import Message, describe_event, describe_problems, to_json
from sightd.plugins.outputs.socket.subscriber import subscribe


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
    parser.add_argument("--reconnect", action="store_true", help="wait for the daemon without end, whenever it stops")
    for noun, meaning in (("type", "messages of this type"), ("camera", "this camera"), ("label", "this label")):
        parser.add_argument(
            f"--{noun}", dest=f"{noun}s", action="append", metavar=noun.upper(), help=f"only {meaning}; may be repeated"
        )
    parser.add_argument("--min-score", type=bounded(float, 0, 1), metavar="SCORE", help="only detections this sure")
    parser.add_argument("--rates", action="store_true", help="show each camera's rate in place of its detections")


def watch(arguments: argparse.Namespace) -> int:
    messages = subscribe(
        arguments.socket,
        wait=arguments.wait,
        reconnect=arguments.reconnect,
        types=[*(arguments.types or ["camera"]), "status"] if arguments.rates else arguments.types,
        cameras=arguments.cameras,
        labels=arguments.labels,
        min_score=arguments.min_score,
    )
    for message in messages:
        if arguments.json:
            print(to_json(message))
        else:
            print_line(f"{time.strftime('%H:%M:%S', time.localtime(message.get('time')))} {_describe(message)}")
    return 0


def _describe(message: Message) -> str:
    match message["type"]:
        case "detections":
            return "{camera} frame {frame} ({age_ms} ms): ".format_map(message) + describe_detections(message)
        case "event":
            return f"{message['camera']}: {describe_event(message)}"
        case "camera":
            return _state(message["camera"], message)
        case "hello":
            cameras = ", ".join(_state(name, status) for name, status in message["cameras"].items())
            return f"sightd {message['version']} runs {message['model']} on {message['backend']}; {cameras}"
        case "status":
            parts = [*map(_rate, message["cameras"], message["cameras"].values()), *describe_problems(message)]
            rates = "; ".join(parts)
            return f"overloaded: {rates}" if message["overloaded"] else rates
        case "gap":
            return f"missed {message['missed']} messages by reading too slowly"
        case _:
            return to_json(message)


def _state(camera: str, status: Message) -> str:
    verb = "has" if status["state"] == "ended" else "is"
    return f"{camera} {verb} {status['state']}" + (f" ({status['reason']})" if "reason" in status else "")


def _rate(camera: str, status: Message) -> str:
    if status["state"] != "online":
        return _state(camera, status)
    wanted = f" of {status['wanted_fps']:g}" if status["wanted_fps"] else ""
    counts = ", ".join(f"{status[count]} {count}" for count in ("analysed", "dropped", "damaged"))
    return f"{camera} {status['fps']:.1f}{wanted} fps ({counts})"
