import argparse
import shlex
from pathlib import Path

from sightd.cli.arguments import Commands, add_command, bounded
from sightd.cli.printing import print_line, program_name
from sightd.core.messages import to_json


def register(commands: Commands) -> None:
    parser = add_command(commands, "init", "find the cameras, choose a model and write a configuration", init)
    parser.add_argument("config", nargs="?", type=Path, default="sightd.yaml", help="default: sightd.yaml")
    parser.add_argument("--fps", type=bounded(float, 0.001, 1000), default=5, help="for each camera (default: 5)")
    parser.add_argument("--source", action="append", default=[], help="use this one and look for none; may be repeated")
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")


def init(arguments: argparse.Namespace) -> int:
    from sightd.daemon.tools.init import write_first_config
    from sightd.models.cards.resolve import STARTER

    written = write_first_config(arguments.config, arguments.source, arguments.fps, overwrite=arguments.force)
    model, best = written.chosen.rating.model, written.best.rating.model
    if arguments.json:
        result = {
            "config": str(arguments.config),
            "cameras": [camera.description for camera in written.cameras],
            "backend": written.backend,
            "model": model,
            "best_model": best,
            "keeps_rate": written.keeps_rate,
            "frame_ms": {estimate.rating.model: round(estimate.frame_ms, 1) for estimate in written.estimates},
        }
        print(to_json(result))
        return 0

    for number, camera in enumerate(written.cameras, 1):
        print_line(f"camera{number}: {camera.description}")
    if not written.cameras:
        print("No camera was found, so the built-in one stands in. Name a network camera with --source rtsp://...")
    print(f"\n  {'MODEL':21}{f'A FRAME ON {written.backend.upper()}':24}ACCURACY")
    for estimate in written.estimates:
        timing = f"{estimate.frame_ms:.0f} ms, {'timed' if estimate.rating.model == STARTER else 'estimated'}"
        mark = "*" if estimate is written.chosen else " "
        print(f"{mark} {estimate.rating.model:21}{timing:24}{estimate.rating.accuracy}")
    rate = f"{arguments.fps:g} frames a second for each camera"
    if not written.keeps_rate:
        print(f"\nNo model should keep {rate}; {model} comes closest.")
    elif model == best:
        print(f"\n{model} is the best at finding people of those that should keep {rate}.")
    else:
        print(f"\n{model} needs no download, and should keep {rate}.")
        print(f'{best} should too, and finds people better: write "model: {best}", and the first run downloads it.')
    if not written.chosen.is_local:
        print(f'The first run downloads it. With no network, write "model: {STARTER}", which is built in but slower.')
    print_line(f"Wrote {arguments.config}. Next: {program_name()} run {shlex.quote(str(arguments.config))}")
    return 0
