import argparse
import logging
import time
from collections.abc import Iterable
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
_CAUSES = {"offline": "offline", "paused": "detection off", "stopped": "sightd not running"}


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
    parser.add_argument("--since", type=_timestamp, metavar="TIME", help='such as 2h, today, 3pm or "yesterday 15:00"')
    parser.add_argument("--until", type=_timestamp, metavar="TIME", help="only events that began before it")
    parser.add_argument(
        "--limit", type=bounded(int, 1, 1_000_000), default=50, metavar="N", help="list the last N (default: 50)"
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--counts", action="store_true", help="count all that match, in place of the list")
    instead.add_argument("--outages", action="store_true", help="list only the times when cameras were not watched")


def events(arguments: argparse.Namespace) -> int:
    from sightd.daemon.tools.events import find_history, list_events
    from sightd.plugins.outputs.history.queries import Selection, count_events, find_outages, unknown_names

    paths = find_history(arguments.file)
    names = {f"{noun}s": getattr(arguments, f"{noun}s") for noun in _FILTERS}
    selection = Selection(**names, since=arguments.since, until=arguments.until)
    found: Iterable[Message]
    if arguments.counts:
        found = count_events(paths.history, selection)
    elif arguments.outages:
        found = find_outages(paths.history, selection, arguments.limit)
    else:
        found = list_events(paths, selection, arguments.limit, with_outages=not arguments.json)
    types = set()
    for message in found:
        types.add(message["type"])
        if arguments.json:
            print(to_json(message))
        else:
            print_line(_DESCRIBERS[message["type"]](message))
    if arguments.outages and not types:
        log.info("no such outage is in %s", paths.history)
    elif not arguments.outages and types <= {"outage"}:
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


def _start(message: Message) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(message["since"]))


def _describe_count(count: Message) -> str:
    return f"{count['count']:7}  {_subject(count)}"


def _describe_outage(outage: Message) -> str:
    length = _duration(outage["until"] - outage["since"]) if "until" in outage else "not ended"
    reason = f" ({outage['reason']})" if "reason" in outage else ""
    cause = _CAUSES.get(outage["cause"], outage["cause"])
    return f"{_start(outage)}  {outage.get('camera', 'all cameras')}  {cause}  {length}{reason}"


def _describe_event(event: Message) -> str:
    parts = [_start(event), _subject(event)]
    if event["phase"] == "end":
        parts.append(f"{_duration(event['duration'])} ({event.get('reason', 'ended')})")
    elif event["phase"] == "start":
        parts.append("not ended")
    if "keep" in event:
        parts.append("kept")
    if "picture" in event:
        parts.append(event["picture"])
    if "clip" in event:
        parts.append(f"{event['clip']} at {event['clip_offset']:.1f} s")
    return "  ".join(parts)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 360_000 else f"{seconds / 86_400:.0f} days"


_DESCRIBERS = {"event": _describe_event, "count": _describe_count, "outage": _describe_outage}
