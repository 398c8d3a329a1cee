import argparse
import getpass
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from sightd.cli.arguments import Commands, add_command, bounded
from sightd.cli.printing import print_line, program_name
from sightd.core.errors import SightdError
from sightd.core.messages import to_json

if TYPE_CHECKING:
    from sightd.daemon.tools.init.draft import Draft
    from sightd.daemon.tools.init.model_choice import ModelChoice
    from sightd.daemon.tools.init.onvif.client import Login


def register(commands: Commands) -> None:
    parser = add_command(commands, "init", "find the cameras, choose a model and write a configuration", init)
    parser.add_argument("config", nargs="?", type=Path, default="sightd.yaml", help="default: sightd.yaml")
    parser.add_argument("--fps", type=bounded(float, 0.001, 1000), default=5, help="for each camera (default: 5)")
    parser.add_argument("--source", action="append", default=[], help="use this one and look for none; may be repeated")
    parser.add_argument("--discover", action="store_true", help="search the local network for ONVIF cameras")
    parser.add_argument("--from-frigate", type=Path, metavar="FILE", help="convert Frigate's configuration")
    parser.add_argument("--clips", action="store_true", help="record a video of each event, and keep a history")
    parser.add_argument("--notify", action="store_true", help="ask for a URL to send alerts to")
    parser.add_argument("--offline", action="store_true", help="download no model")
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")


def init(arguments: argparse.Namespace) -> int:
    from sightd.daemon.tools.init.first_config import Request, write_first_config

    request = Request(
        arguments.config,
        arguments.fps,
        arguments.source,
        frigate=arguments.from_frigate,
        ask_login=_ask_login if arguments.discover else None,
        offline=arguments.offline,
        overwrite=arguments.force,
        clips=arguments.clips,
        alert_url=_ask_alert_url() if arguments.notify else None,
    )
    draft, choice = write_first_config(request)
    if arguments.json:
        result = {
            "config": str(arguments.config),
            "cameras": [camera.description for camera in draft.cameras],
            "problems": {camera.name: camera.problem for camera in draft.cameras if camera.problem},
            "left_out": draft.left_out,
            "notes": draft.notes,
            "backend": choice.backend,
            "model": choice.chosen.rating.model,
            "best_model": choice.best.rating.model,
            "download_error": choice.download_error,
            "keeps_rate": choice.keeps_rate,
            "frame_ms": {estimate.rating.model: round(estimate.frame_ms, 1) for estimate in choice.estimates},
        }
        print(to_json(result))
        return 0
    _print_cameras(draft)
    _print_choice(choice)
    for note in draft.notes:
        print_line(f"Note: {note}.")
    if "clips" not in draft.outputs:
        print('For a video of each event, take the # from "clips" and "history" in the file.')
    if request.alert_url:
        print_line(f"Try the alerts with: {program_name()} notify --test {shlex.quote(str(arguments.config))}")
    else:
        print('For alerts on your phone, fill in "notify" in the file.')
    print_line(f"Wrote {arguments.config}. Next: {program_name()} run {shlex.quote(str(arguments.config))}")
    return 0


def _ask_alert_url() -> str:
    """It is a secret, and every user can read a command's arguments."""
    print("URL for alerts, such as ntfys://HOST/TOPIC or tgram://TOKEN/CHAT: ", end="", file=sys.stderr, flush=True)
    if "://" not in (url := _read_line().strip()):
        raise SightdError("that is not one of Apprise's URLs; see docs/alerts.md")
    return url


def _read_line() -> str:
    return sys.stdin.buffer.readline().decode(errors="replace").rstrip("\r\n")


def _ask_login(camera: str) -> "Login | None":
    """Without a terminal, the answers are the lines of standard input."""
    from sightd.daemon.tools.init.onvif.client import Login

    print(f"User name for {camera}, or Enter for none: ", end="", file=sys.stderr, flush=True)
    if not (username := _read_line().strip()):
        return None
    try:
        return Login(username, getpass.getpass("Password: ") if sys.stdin.isatty() else _read_line())
    except EOFError:
        return None


def _print_cameras(draft: "Draft") -> None:
    for camera in draft.cameras:
        outcome = "it works, at {}x{}".format(*camera.size) if camera.size else f"NOT WORKING: {camera.problem}"
        print_line(f"{camera.name}: {camera.description}; {outcome if camera.is_enabled else camera.problem}")
    if not draft.cameras:
        print("No camera was found, so the built-in one stands in. For a network camera, add --discover or --source.")
    if draft.left_out:
        print("\nLeft out:")
    for reason in draft.left_out:
        print_line(f"  {reason}")


def _print_choice(choice: "ModelChoice") -> None:
    from sightd.models.cards.resolve import STARTER

    print(f"\n  {'MODEL':21}{f'A FRAME ON {choice.backend.upper()}':24}WRONG VISITS  PERSON AP  VEHICLE AP")
    for estimate in choice.estimates:
        rating, mark = estimate.rating, "*" if estimate is choice.chosen else " "
        timing = f"{estimate.frame_ms:.0f} ms, {'timed' if rating.model == STARTER else 'estimated'}"
        visits = "-" if rating.wrong_visits is None else rating.wrong_visits
        accuracy = f"{rating.person_ap or 0:<11.2f}{rating.vehicle_ap or 0:.2f}"
        print(f"{mark} {rating.model:21}{timing:24}{visits:<14}{accuracy}")
    model, best = choice.chosen.rating.model, choice.best.rating.model
    print()
    if model != best:
        why = "its download failed" if choice.download_error else "--offline forbids its download"
        print(f"{best} would suit this board better, but {why}, so {model} stands in.")
        for line in (choice.download_error or "").splitlines():
            print_line(f"  {line}")
        print(f'Once there is a network, write "model: {best}", and the next run downloads it.')
    elif choice.keeps_rate:
        print(f"{model} is the best of the models that should keep up with the cameras.")
    if not choice.keeps_rate:
        print(f"{model} should keep only {choice.chosen.fps:.3g} frames a second over all cameras; lower their fps.")
