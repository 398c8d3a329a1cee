import argparse
from pathlib import Path

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import print_line
from sightd.core.messages import to_json


def register(commands: Commands) -> None:
    parser = add_command(commands, "frigate", "print the settings that make Frigate use this detector", frigate)
    parser.add_argument("config", type=Path, help="a YAML file with a frigate or a deepstack output")
    parser.add_argument(
        "--output",
        choices=("frigate", "deepstack"),
        help="if it has both (default: frigate, unless that is on the network)",
    )


def frigate(arguments: argparse.Namespace) -> int:
    import yaml

    from sightd.daemon.tools.frigate.advice import advise

    advice = advise(arguments.config, arguments.output)
    if arguments.json:
        print(to_json(advice))
        return 0
    print_line(
        f"# A picture takes {advice['inference_ms']:g} ms here, and may wait {advice['wait_ms']:g} ms for cameras."
    )
    for warning in advice["warnings"]:
        print_line(f"# Warning: {warning}.")
    for note in advice["notes"]:
        print_line(f"# Note: {note}.")
    print(yaml.safe_dump(advice["settings"], sort_keys=False), end="")
    return 0
