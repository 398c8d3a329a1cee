"""sightd beside other engines: time for a frame, peak memory, time to the first result, and agreement.

Each engine lives in a process of its own. They take turns, in changing order and on changing inputs, so that the
machine's drift falls on all alike. A frame runs from a NumPy array to NumPy arrays. The time to the first result
includes the engine's import, but not the conversion to its format. On big.LITTLE, give every engine the same
cores with taskset.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.harness.chart import chart_svg
from benchmarks.harness.comparison import Comparison, compare
from benchmarks.harness.job import CannotRunError
from benchmarks.harness.models import TOLERANCE, add_folder_argument, find_model, positive, prepare
from benchmarks.harness.report import OtherLoad, describe_machine, print_heading, print_row
from benchmarks.harness.runners import ENGINES
from sightd import SightdError

SMALL_MODELS = ("yolov3-tiny", "yolo-fastest-1.1-xl", "nanodet-plus-m-416", "yolov5-lite-s")
MODELS = ("yolov3", *SMALL_MODELS, "yolov5-lite-s-int8", "yolo11n-person-int8")
PEERS = [name for name in ENGINES if name != "sightd"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_argument(parser)
    parser.add_argument("--models", nargs="+", default=MODELS, metavar="NAME", help="names, or model files")
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS, help="all are in memory at once")
    parser.add_argument("--precision", default="fp32", choices=("fp32", "fp16"))
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--rounds", type=positive, default=10, help="turns for each engine")
    parser.add_argument("--starts", type=positive, default=3, help="fresh processes timed to their first result")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with every round's time")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    arguments = parser.parse_args()
    if arguments.chart and not arguments.chart.parent.is_dir():
        parser.error(f"there is no folder {arguments.chart.parent} for the chart")
    return arguments


def measure(name: str, path: Path, arguments: argparse.Namespace) -> Comparison:
    with tempfile.TemporaryDirectory() as folder:
        try:
            model = prepare(path, Path(folder), arguments.threads, arguments.precision)
            return compare(name, model, list(dict.fromkeys(arguments.peers)), arguments.rounds, arguments.starts)
        except (CannotRunError, SightdError) as error:
            raise SystemExit(f"sightd cannot run {name}: {error}") from None


def small_models_speedup(comparisons: Sequence[Comparison]) -> float | None:
    """The geometric mean against ncnn, if all the small models were compared with it."""
    speedups = {
        comparison.model: comparison.engines["ncnn"].sightd_speedup.median
        for comparison in comparisons
        if "ncnn" in comparison.engines
    }
    if not speedups.keys() >= set(SMALL_MODELS):
        return None
    return statistics.geometric_mean(speedups[name] for name in SMALL_MODELS)


def speedups_over_the_fastest_peer(comparisons: Sequence[Comparison]) -> dict[str, float]:
    return {
        comparison.model: min(peer.sightd_speedup.median for name, peer in comparison.engines.items() if name in PEERS)
        for comparison in comparisons
        if len(comparison.engines) > 1
    }


def disagreements(comparisons: Sequence[Comparison], precision: str) -> list[str]:
    """In fp16 and int8, engines round differently and the errors spread, so only a broken output counts."""
    return [
        f"{comparison.model}: {engine} differs from the reference by {figures.difference:.1e}"
        for comparison in comparisons
        for engine, figures in comparison.engines.items()
        if figures.difference >= (math.inf if comparison.int8 or precision == "fp16" else TOLERANCE)
    ]


def print_comparison(comparison: Comparison) -> None:
    for engine, result in comparison.engines.items():
        title, speedup = (comparison.title, "") if engine == "sightd" else ("", result.sightd_speedup)
        costs = f"{result.peak_mb:.0f}", f"{result.first_result_ms:.0f}"
        print_row([title, engine, f"{result.median_ms:.1f}", speedup, *costs, f"{result.difference:.0e}"])


def print_summary(summary: dict[str, Any], comparisons: Sequence[Comparison], conditions: str) -> None:
    print(f"\n{conditions}; {', '.join(f'{engine} {number}' for engine, number in summary['versions'].items())}.")
    print(f"Other programs took {summary['other_load']:.0%} of the CPUs meanwhile.")
    if mean := summary["small_models_speedup_over_ncnn"]:
        print(f"Geometric mean of sightd's speed-up over ncnn on {', '.join(SMALL_MODELS)}: {mean:.2f}.")
    if speedups := summary["speedups_over_the_fastest_peer"]:
        mean = statistics.geometric_mean(speedups.values())
        print(f"Speed-up over the fastest peer: geometric mean {mean:.2f}, lowest {min(speedups.values()):.2f}.")
    absences: dict[tuple[str, str], list[str]] = {}
    for comparison in comparisons:
        for absence in comparison.left_out.items():
            absences.setdefault(absence, []).append(comparison.model)
    for (engine, reason), models in absences.items():
        print(f"Left out: {engine} on {', '.join(models)}, because {reason}.")


def main() -> None:
    arguments = parse_arguments()
    paths = {name: find_model(name, arguments.folder) for name in arguments.models}
    if not arguments.json:
        print_heading("model", "engine", "ms", "sightd's speed-up (range)", "peak MB", "first result, ms", "difference")
    comparisons, other_load = [], OtherLoad()
    for name, path in paths.items():
        comparisons.append(measure(name, path, arguments))
        if not arguments.json:
            print_comparison(comparisons[-1])

    summary = {
        "machine": describe_machine(),
        "other_load": other_load.share(),
        **{name: getattr(arguments, name) for name in ("threads", "precision", "rounds", "starts")},
        "versions": {
            engine: version(ENGINES[engine].package) for comparison in comparisons for engine in comparison.engines
        },
        "small_models_speedup_over_ncnn": small_models_speedup(comparisons),
        "speedups_over_the_fastest_peer": speedups_over_the_fastest_peer(comparisons),
    }
    conditions = "{machine}; {threads} threads, {precision}, median of {rounds} rounds".format_map(summary)
    if arguments.json:
        print(json.dumps(summary | {"models": [asdict(comparison) for comparison in comparisons]}))
    else:
        print_summary(summary, comparisons, conditions)
    if arguments.chart:
        arguments.chart.write_text(chart_svg(comparisons, conditions))
    if problems := disagreements(comparisons, arguments.precision):
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
