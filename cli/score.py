import argparse
import statistics
from dataclasses import asdict
from pathlib import Path

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import print_line
from sightd.core.messages import to_json


def register(commands: Commands) -> None:
    parser = add_command(commands, "score", "count the false, repeated and missed visits in your own clips", score)
    parser.add_argument("config", type=Path, help="a YAML file")
    parser.add_argument("truth", type=Path, help='a YAML file with a line for each clip: "door.mp4: {person: 2}"')
    parser.add_argument("--camera", help="whose settings to use, if the configuration has several cameras")


def score(arguments: argparse.Namespace) -> int:
    from sightd.config.truth import read_truth
    from sightd.daemon.tools.scoring import Scorer

    wrong = 0
    for found in Scorer(arguments.config, read_truth(arguments.truth), arguments.camera).scores():
        wrong += found.wrong
        visits = ", ".join(f"{count} {name}" for name, count in sorted(found.visits.items())) or "no visits"
        faults = f"{found.false} false, {found.repeated} repeated, {found.missed} missed"
        delays = found.delays and f"; delay {statistics.median(found.delays):.1f} s, at most {max(found.delays):.1f}"
        print_line(to_json(asdict(found)) if arguments.json else f"{found.clip}: {visits}; {faults}{delays or ''}")
    if not arguments.json:
        print(f"wrong visits: {wrong}")
    return int(wrong > 0)
