import argparse
from pathlib import Path

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import print_line
from sightd.core.messages import to_json


def register(commands: Commands) -> None:
    parser = add_command(commands, "notify", "send a test alert to each URL, and say why one fails", notify)
    parser.add_argument("config", nargs="?", type=Path, default="sightd.yaml", help="default: sightd.yaml")
    parser.add_argument("--test", action="store_true", required=True, help="send it now, armed or not")


def notify(arguments: argparse.Namespace) -> int:
    from sightd.daemon.tools.trial_alert import send_trial_alerts

    outcomes = send_trial_alerts(arguments.config)
    for outcome in outcomes:
        verdict = "; ".join(filter(None, ("sent" if outcome["sent"] else "NOT SENT", outcome["problem"])))
        print_line(to_json(outcome) if arguments.json else f"{outcome['output']}, {outcome['url']}: {verdict}")
    return int(any(outcome["problem"] for outcome in outcomes))
