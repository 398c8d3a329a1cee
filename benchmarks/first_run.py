"""The seconds from starting `sightd demo` until its subscriber has the first detection."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds_to_first_detection(folder: str) -> float:
    command = [Path(sys.executable).with_name("sightd"), "demo", "--seconds", "0.5"]
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as demo:
        seen_at = [time.perf_counter() for line in demo.stderr if "seeing: person" in line]
    if demo.returncode or not seen_at:
        raise SystemExit("the demo saw no person")
    return seen_at[0] - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        seconds = [seconds_to_first_detection(folder) for _ in range(runs)]
    print(f"{statistics.median(seconds):.2f} s, the median of {runs} ({min(seconds):.2f} to {max(seconds):.2f})")


if __name__ == "__main__":
    main()
