import argparse
from pathlib import Path

from sightd.cli.arguments import Commands, add_command
from sightd.cli.printing import print_line
from sightd.core.messages import to_json


def register(commands: Commands) -> None:
    parser = add_command(commands, "check", "check a configuration and its model, opening no camera", check)
    parser.add_argument("config", type=Path, help="a YAML file")
    parser.add_argument("--export", action="store_true", help="only print what was changed on the page, as YAML")


def check(arguments: argparse.Namespace) -> int:
    from sightd.daemon.tools.check import check_config, export_changes

    if arguments.export:
        print(export_changes(arguments.config), end="")
        return 0
    summary = check_config(arguments.config)
    if arguments.json:
        print(to_json(summary))
        return 0
    models = ", ".join(
        f"{model['model']} loads on {model['backend']}"
        if model["backend"]
        else f"{model['model']} will be downloaded at the first run"
        for model in (summary, *summary.get("other_models", ()))
    )
    cameras = ", ".join(f"{name} ({source})" for name, source in summary["cameras"].items())
    print_line(f"{arguments.config} is valid: {models}; cameras: {cameras}")
    if "origins" in summary:
        print_line(f"with the changes from the page in {summary['changes_file']}:")
        for camera, origins in summary["origins"].items():
            for setting, origin in origins.items():
                print_line(f"  {camera}.{setting}: {origin}")
    return 0
