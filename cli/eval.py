import argparse
from pathlib import Path
from typing import Any

from sightd.cli.arguments import (
    MODEL_HELP,
    Commands,
    add_command,
    add_engine_arguments,
    bounded,
    engine_options,
    size_or_fit,
)
from sightd.cli.printing import print_line
from sightd.core.messages import to_json
from sightd.models.evaluation.method import MAX_TOLERANCE, TOLERANCE

_NAMES_SHOWN, _DIFFERENCES_SHOWN = 12, 3


def register(commands: Commands) -> None:
    parser = add_command(commands, "eval", "measure a model's accuracy, or hold it to a recorded run", evaluate)
    parser.set_defaults(usage_error=parser.error)
    parser.add_argument("pictures", type=Path, metavar="FOLDER", help="the pictures")
    truth = parser.add_argument(
        "truth",
        type=Path,
        metavar="[TRUTH]",
        help="a COCO annotation file; for a classifier, one class id a line, in the order of the pictures' names",
    )
    # With nargs="?", Python 3.11 refuses a flag between the two positional arguments.
    truth.required = False
    parser.add_argument("--model", default="starter", help=MODEL_HELP)
    parser.add_argument("--size", type=size_or_fit, help="the network's input: WIDTHxHEIGHT, or fit")
    parser.add_argument("--record", type=Path, metavar="FILE", help="save each picture's results there")
    parser.add_argument("--expect", type=Path, metavar="FILE", help="fail unless the results are the recorded ones")
    parser.add_argument(
        "--tolerance",
        type=bounded(float, 0, MAX_TOLERANCE),
        help=f"for --expect: how far a score may move, and an edge as a share of its box (default: {TOLERANCE})",
    )
    add_engine_arguments(parser)


def evaluate(arguments: argparse.Namespace) -> int:
    if not (arguments.truth or arguments.record or arguments.expect):
        arguments.usage_error("give TRUTH, --record or --expect")
    if arguments.tolerance is not None and not arguments.expect:
        arguments.usage_error("--tolerance goes with --expect")

    from sightd.models.evaluation.evaluate import evaluate

    report = evaluate(
        arguments.model,
        arguments.pictures,
        arguments.truth,
        size=arguments.size,
        backend=arguments.backend,
        options=engine_options(arguments),
        record=arguments.record,
        expect=arguments.expect,
        tolerance=TOLERANCE if arguments.tolerance is None else arguments.tolerance,
    )
    # Set the status before printing, since a reader such as `head` may cut the output short.
    arguments.status = 1 if report.get("differing") else 0
    if arguments.json:
        print(to_json(report))
    else:
        _print_report(report)
    return int(arguments.status)


def _print_report(report: dict[str, Any]) -> None:
    print_line("{model} at {size} on {backend}, {pictures} picture(s)".format_map(report))
    if "classes" in report:
        _print_precision(report)
    if "top1" in report:
        print(f"top-1 {report['top1']:.4f}: {report['pictures'] - len(report['wrong'])} of {report['pictures']} right")
    if "differing" in report:
        _print_differences(report)
    if "recorded" in report:
        print_line(f"recorded in {report['recorded']}")


def _print_precision(report: dict[str, Any]) -> None:
    classes = report["classes"]
    names = [row["category"] + ("" if row["label"] == row["category"] else f" ({row['label']})") for row in classes]
    width = max(map(len, ["category", *names]))
    print(f"  {'category':{width}}   boxes  AP@0.5  AP@0.5:0.95")
    for name, row in zip(names, classes, strict=True):
        print_line(f"  {name:{width}}  {row['boxes']:6}  {row['ap50']:6.3f}  {row['ap']:11.3f}")
    for key, meaning in (
        ("unmatched_labels", "labels that name no category"),
        ("unmatched_categories", "categories that the model has no label for"),
    ):
        if unmatched := report[key]:
            print_line(f"not scored, {meaning}: {', '.join(_first(unmatched, _NAMES_SHOWN))}")
    counted = len(classes) + len(report["unmatched_categories"])
    print(
        f"mAP@0.5 {report['map50']:.3f}, mAP@0.5:0.95 {report['map']:.3f}, "
        f"over {len(classes)} of the {counted} categories with boxes"
    )


def _print_differences(report: dict[str, Any]) -> None:
    for picture in report["differing"]:
        print_line(f"{picture['picture']}:")
        for difference in _first(picture["differences"], _DIFFERENCES_SHOWN):
            print_line(f"  {difference}")
    verdict = f"{len(report['differing'])} of {{compared}} picture(s) differ from"
    verdict = verdict if report["differing"] else "all {compared} picture(s) agree with"
    print_line(f"{verdict} {{expected}} (from {{recorded_backend}}; tolerance {{tolerance:g}})".format_map(report))


def _first(texts: list[str], limit: int) -> list[str]:
    return texts if len(texts) <= limit else [*texts[:limit], f"and {len(texts) - limit} more"]
