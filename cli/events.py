import argparse
import logging
import time
from pathlib import Path

from sightd.cli.arguments import Commands, add_command, bounded
from sightd.cli.printing import print_line
from sightd.core.errors import SightdError, printable
from sightd.core.messages import Message, to_json

log = logging.getLogger(__name__)

_FILTERS = {
    "camera": "this camera",
    "label": "this label",
    "zone": "this zone",
    "line": "this line",
    "kind": "this kind: visit, zone, loiter or line",
}


def register(commands: Commands) -> None:
    parser = add_command(commands, "events", "list or count the events in the history", events)
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="CONFIG",
        help="a configuration, or the history's own file (default: the service's history, or this user's)",
    )
    for noun, meaning in _FILTERS.items():
        parser.add_argument(
            f"--{noun}",
            dest=f"{noun}s",
            action="append",
            default=[],
            metavar=noun.upper(),
            help=f"only {meaning}; may be repeated",
        )
    parser.add_argument("--since", type=_timestamp, metavar="TIME", help="such as 2h, today, 18:30 or 2027-01-31T18:30")
    parser.add_argument("--until", type=_timestamp, metavar="TIME", help="only events that began before it")
    parser.add_argument(
        "--limit", type=bounded(int, 1, 1_000_000), default=50, metavar="N", help="list the last N (default: 50)"
    )
    parser.add_argument("--counts", action="store_true", help="count all that match, in place of the list")


def events(arguments: argparse.Namespace) -> int:
    from sightd.daemon.tools.events import find_history
    from sightd.plugins.outputs.history.queries import Selection, count_events, find_events, unknown_names

    paths = find_history(arguments.file)
    names = {f"{noun}s": getattr(arguments, f"{noun}s") for noun in _FILTERS}
    selection = Selection(**names, since=arguments.since, until=arguments.until)
    if arguments.counts:
        found = count_events(paths.history, selection)
    else:
        found = find_events(paths.history, selection, arguments.limit, paths.pictures)
        if len(found) == arguments.limit:
            log.info("these are the last %d; --limit shows more", arguments.limit)
    for message in found:
        if arguments.json:
            print(to_json(message))
        else:
            print_line(f"{message['count']:7}  {_subject(message)}" if arguments.counts else _describe(message))
    if not found:
        log.info("no such event is in %s", paths.history)
        for sentence in unknown_names(paths.history, selection):
            log.info("%s", printable(sentence))
    return 0


def _timestamp(text: str) -> float:
    from sightd.plugins.outputs.history.timeparse import parse_moment

    try:
        return parse_moment(text, time.time())
    except SightdError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _subject(message: Message) -> str:
    what = " ".join(message[key] for key in ("kind", "zone", "line", "direction") if key in message)
    return f"{message['camera']}  {what}  {message['label']}"


def _describe(event: Message) -> str:
    parts = [time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event["since"])), _subject(event)]
    if event["phase"] == "end":
        parts.append(f"{_duration(event['duration'])} ({event.get('reason', 'ended')})")
    elif event["phase"] == "start":
        parts.append("not ended")
    return "  ".join([*parts, event["picture"]] if "picture" in event else parts)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
