"""The aarch64 instructions in one frame, for sightd and ncnn, counted under qemu. These are counts, never timings.

Both run on one thread, from a NumPy array to NumPy arrays, at the precision that each picks for the CPU. A count
knows nothing of caches, memory or how many instructions a core runs at once.
"""

import argparse
import json
import os
import pickle
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.harness.job import Job, Outputs
from benchmarks.harness.marked_frame import COUNTED_SEED
from benchmarks.harness.models import add_folder_argument, difference, find_model, prepare, reference_outputs
from benchmarks.harness.report import print_heading, print_row
from tests.rigs.support.arm64 import CPUS, ArmPython, arm_python, cross_build, programs_needed
from tests.support.building import require_programs, run

MODELS = ("yolo-fastest-1.1-xl", "yolov3-tiny", "yolov3")
PLUGIN_SOURCE = Path(__file__).with_name("harness") / "count_instructions.c"
# Far beyond the rounding of fp16 or int8: a frame that differs by this much was not computed.
BROKEN_DIFFERENCE = 0.25


@dataclass(frozen=True)
class Count:
    instructions: int
    difference: float


def counting(python: ArmPython, folder: Path) -> ArmPython:
    plugin = folder / "count_instructions.so"
    run("gcc", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", PLUGIN_SOURCE, "-o", plugin)
    return replace(python, environment=python.environment | {"QEMU_PLUGIN": str(plugin), "OMP_NUM_THREADS": "1"})


def count_frame(python: ArmPython, cpu: str, engine: str, job: Job, expected: list[Outputs]) -> Count:
    with tempfile.TemporaryDirectory() as folder:
        job_file, outputs_file = Path(folder, "job"), Path(folder, "outputs.npz")
        job_file.write_bytes(pickle.dumps(job))
        _, log = python(cpu, "-m", "benchmarks.harness.marked_frame", engine, job_file, outputs_file, timeout=None)
        with np.load(outputs_file) as arrays:
            outputs = dict(zip(job.outputs, arrays.values(), strict=True))
    _, instructions = re.findall(r"instructions since the last marker: (\d+)", log)
    return Count(int(instructions), difference([outputs], expected))


def count_model(python: ArmPython, path: Path, cpus: list[str], engines: list[str]) -> dict[str, dict[str, Count]]:
    """By CPU and engine. Counts do not depend on the host's load, so the emulators run side by side."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        job = prepare(path, Path(folder), 1, "auto").job
        expected = reference_outputs(job, [COUNTED_SEED])
        counts = {
            cpu: {engine: pool.submit(count_frame, python, cpu, engine, job, expected) for engine in engines}
            for cpu in cpus
        }
        return {cpu: {engine: future.result() for engine, future in futures.items()} for cpu, futures in counts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_argument(parser)
    parser.add_argument("--models", nargs="+", default=MODELS, metavar="NAME", help="names, or .param or .cfg files")
    parser.add_argument("--cpus", nargs="+", default=CPUS, choices=("cortex-a53", *CPUS))
    parser.add_argument("--skip-ncnn", action="store_true")
    parser.add_argument("--json", action="store_true", help="print a JSON line for each model and CPU")
    arguments = parser.parse_args()
    paths = {name: find_model(name, arguments.folder) for name in arguments.models}
    engines = ["sightd"] if arguments.skip_ncnn else ["sightd", "ncnn"]
    require_programs("gcc", *programs_needed())

    broken = []
    with tempfile.TemporaryDirectory() as work:
        python = counting(arm_python(cross_build(Path(work)), Path(work, "site")), Path(work))
        if not arguments.json:
            print("Millions of instructions in a frame, counted under qemu on one thread. These are not timings.\n")
            print_heading(
                "model", "emulated CPU", *engines, "count ratio", *(f"{engine}'s difference" for engine in engines)
            )
        for name, path in paths.items():
            for cpu, counts in count_model(python, path, arguments.cpus, engines).items():
                ratio = counts["sightd"].instructions / counts["ncnn"].instructions if "ncnn" in counts else None
                if arguments.json:
                    by_engine = {engine: asdict(count) for engine, count in counts.items()}
                    print(json.dumps({"model": name, "cpu": cpu, **by_engine, "count_ratio": ratio}), flush=True)
                else:
                    millions = [f"{count.instructions / 1e6:,.1f}" for count in counts.values()]
                    differences = [f"{count.difference:.0e}" for count in counts.values()]
                    print_row([name, cpu, *millions, f"{ratio:.2f}" if ratio else "", *differences])
                broken += [
                    f"{engine} on {name} as {cpu}"
                    for engine in engines
                    if counts[engine].difference > BROKEN_DIFFERENCE
                ]
    if broken:
        sys.exit(f"wrong outputs, so these counts mean nothing: {', '.join(broken)}")


if __name__ == "__main__":
    main()
