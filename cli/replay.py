import argparse
import contextlib
import logging
from collections import Counter
from pathlib import Path

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import describe_detection, describe_detections, print_line
from sightd.core.errors import printable
from sightd.core.messages import Message, describe_event, to_json

log = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    parser = add_command(commands, "replay", "run a configuration on its video files, as fast as they go", replay)
    parser.add_argument("config", type=Path, help="a YAML file")
    parser.add_argument("--camera", action="append", default=[], help="only this camera; may be repeated")
    parser.add_argument("--source", metavar="FILE", help="a video or pictures, in place of each camera's own source")
    parser.add_argument("--explain", action="store_true", help="say for each rejected box which rule rejected it")
    parser.add_argument(
        "--draw", type=Path, metavar="PATH", help="an .mp4 file or a folder, for videos with boxes, zones and lines"
    )


def replay(arguments: argparse.Namespace) -> int:
    from sightd.daemon.tools.replay import Replay

    run = Replay(arguments.config, arguments.camera, arguments.source, arguments.explain, arguments.draw)
    events: Counter[tuple[str, str]] = Counter()
    with contextlib.closing(run.messages()) as messages:
        for message in messages:
            if message.get("phase") in ("start", "instant"):
                place = " ".join(message[key] for key in ("zone", "line", "direction") if key in message)
                events[message["camera"], f"{message['label']} {message['kind']} {place}".strip()] += 1
            if arguments.json:
                print(to_json(message))
            else:
                for line in _describe(message):
                    print_line(line)
    for name, counts in run.counts.items():
        totals = "".join(f"; {what}: {count}" for (camera, what), count in sorted(events.items()) if camera == name)
        work = f"{counts.frames} frames, {counts.skipped} skipped as still, {counts.crops} second looks"
        log.info("%s", printable(f"{name}: {work}{totals or '; no events'}"))
    return int(any(counts.failure for counts in run.counts.values()))


def _describe(message: Message) -> list[str]:
    start = f"{message['time']:8.2f} s {message['camera']}"
    if message["type"] == "event":
        return [f"{start}: {describe_event(message)}"]
    if "rejected" not in message:
        return []
    return [
        f"{start} frame {message['frame']}: {describe_detections(message)}",
        *(
            f"{'':11}rejected {describe_detection(note)} by {note['rule']}: {note['reason']}"
            for note in message["rejected"]
        ),
        *(
            f"{'':11}{note['rule']}{' on ' + describe_detection(note) if 'box' in note else ''}: {note['reason']}"
            for note in message["remarks"]
        ),
    ]
