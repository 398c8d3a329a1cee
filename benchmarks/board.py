"""Times sightd beside ncnn on this board, and prints a table to paste into a report.

It downloads the catalogue's models that are not here. Both engines get the big cores, and the precision that each
picks for the CPU. Stop the daemon first, since a busy board flatters sightd.
"""

import argparse
import importlib.util
import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness.comparison import Comparison, compare
from benchmarks.harness.job import CannotRunError
from benchmarks.harness.models import BROKEN_DIFFERENCE, find_model, positive, prepare
from benchmarks.harness.report import OtherLoad, describe_machine, print_heading, print_row
from sightd import SightdError
from sightd.backends.native.library import load_kernels
from sightd.backends.native.topology import default_threads, preferred_cpus
from sightd.models.catalogue.cache import obtain
from sightd.models.catalogue.entries import CATALOGUE

MODELS = ("yolo-fastest-1.1-xl", "fastestdet", "nanodet-plus-m-416", "yolov3-tiny")
ENGINES = ("sightd", "ncnn")


def measure(name: str, threads: int, rounds: int) -> Comparison:
    path = obtain(CATALOGUE[name]).graph if name in CATALOGUE else find_model(name, None)
    with tempfile.TemporaryDirectory() as folder:
        return compare(name, prepare(path, Path(folder), threads, "auto"), ["ncnn"], rounds, starts=1)


def cells(comparison: Comparison) -> list[object]:
    if reason := comparison.left_out.get("ncnn"):
        return [comparison.title, f"{comparison.engines['sightd'].median_ms:.1f}", f"none, as {reason}", "", "", ""]
    ours, theirs = (comparison.engines[engine] for engine in ENGINES)
    return [
        comparison.title,
        f"{ours.median_ms:.1f}",
        f"{theirs.median_ms:.1f}",
        theirs.sightd_speedup,
        f"{ours.peak_mb:.0f}/{theirs.peak_mb:.0f}",
        f"{ours.difference:.0e}/{theirs.difference:.0e}",
    ]


def hottest_degrees() -> str:
    """A hot board lowers its clock, which the reader of a report should know."""
    readings = []
    for path in Path("/sys/class/thermal").glob("thermal_zone*/temp"):
        try:
            readings.append(int(path.read_text()))
        except (OSError, ValueError):
            continue
    return f"{max(readings) / 1000:.0f} °C" if readings else "unknown"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS, metavar="NAME", help="names, or .param or .cfg files")
    parser.add_argument("--threads", type=positive, default=default_threads())
    parser.add_argument("--rounds", type=positive, default=6, help="turns for each engine")
    arguments = parser.parse_args()
    if not importlib.util.find_spec("ncnn"):
        sys.exit(f"this needs ncnn; install it with: {sys.executable} -m pip install --no-deps ncnn")
    machine, degrees, other_load = describe_machine(), hottest_degrees(), OtherLoad()
    if cpus := preferred_cpus(arguments.threads):
        os.sched_setaffinity(0, cpus)
    try:
        kernels = load_kernels()
        comparisons = [measure(name, arguments.threads, arguments.rounds) for name in arguments.models]
    except (CannotRunError, SightdError) as error:
        sys.exit(str(error))

    print(f"{machine}, Linux {platform.release()}; {', '.join(f'{name} {version(name)}' for name in ENGINES)}.\n")
    print_heading("model", "sightd, ms", "ncnn, ms", "speed-up (range)", "peak MB", "relative error")
    for comparison in comparisons:
        print_row(cells(comparison))
    print(
        f"\nMedians of {arguments.rounds} rounds on {arguments.threads} threads, with the {kernels.name} kernels in "
        f"{'fp16' if kernels.fp16 else 'fp32'}. Other programs took {other_load.share():.0%} of the CPUs. "
        f"The temperature was {degrees} before and {hottest_degrees()} after."
    )
    if any(figures.difference > BROKEN_DIFFERENCE for result in comparisons for figures in result.engines.values()):
        sys.exit("An engine's outputs are wrong, so its times mean nothing. Please report this.")


if __name__ == "__main__":
    main()
