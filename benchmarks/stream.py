"""The whole daemon on a looping video: results a second, their age at a subscriber, and memory."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sightd


def shared_megabytes(pid: int) -> float:
    """The proportional set size of a process and its children."""
    family = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    sizes = (re.findall(r"Pss:\s*(\d+)", Path(f"/proc/{member}/smaps_rollup").read_text())[0] for member in family)
    return sum(map(int, sizes)) * 1024 / 1e6


def measure(config: Path, socket: Path, seconds: float) -> list[str]:
    with subprocess.Popen([sys.executable, "-P", "-m", "sightd", "run", config]) as daemon:
        try:
            arrivals, ages = [], []
            for message in sightd.subscribe(socket, wait=60):
                if message["type"] == "detections":
                    arrivals.append(time.monotonic())
                    ages.append(1000 * (time.time() - message["time"]))
                    if arrivals[-1] - arrivals[0] >= seconds:
                        break
            megabytes = shared_megabytes(daemon.pid)
        finally:
            daemon.terminate()
    rate = (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])
    return [f"{rate:.1f}", f"{statistics.median(ages):.0f}", f"{max(ages):.0f}", f"{megabytes:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("models", nargs="*", default=["yolov3-tiny", "yolo-fastest-1.1-xl", "starter"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=30)
    arguments = parser.parse_args()
    print("| model | results a second | median age, ms | greatest age, ms | all processes, MB |\n|---|---|---|---|---|")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            config, socket = Path(folder, "sightd.yaml"), Path(folder, "sightd.sock")
            settings = {
                "model": model,
                "backend": "native",
                "threads": arguments.threads,
                "cameras": {"video": {"source": str(arguments.video.absolute()), "loop": True}},
                "outputs": {"socket": {"path": str(socket)}},
            }
            config.write_text(json.dumps(settings))
            print("|", " | ".join([model, *measure(config, socket, arguments.seconds)]), "|", flush=True)


if __name__ == "__main__":
    main()
