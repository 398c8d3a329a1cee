"""sightd's native backend beside ncnn: time for a frame, peak memory and agreement, in fp32.

Each engine lives in a process of its own, so that its peak memory is its own. They take turns, in
alternating order and on changing inputs, so that the machine's drift falls on both alike.
"""

import argparse
import multiprocessing
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import sightd
from sightd.core.records import Floats, Size
from sightd.graph.ncnn.writer import param_text, write_bin
from sightd.graph.seed import with_seeded_weights
from sightd.models.catalogue import CATALOGUE
from sightd.models.inspection import open_subject

Run = Callable[[Floats], dict[str, Floats]]

# ncnn's threads spin for 20 ms after a frame, and must be asleep before the other engine starts.
SETTLE_SECONDS = 0.05
TURN_SECONDS = 0.4


@dataclass(frozen=True)
class Job:
    param: Path
    weights: Path
    size: Size
    outputs: tuple[str, ...]
    threads: int


def load_sightd(job: Job) -> Run:
    return sightd.load_network(job.param, job.weights, job.size, "native", job.threads, "fp32", job.outputs).run


def load_ncnn(job: Job) -> Run:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = job.threads
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if net.load_param(str(job.param)) or net.load_model(str(job.weights)):
        raise SystemExit(f"ncnn cannot load {job.param}")

    def run(image: Floats) -> dict[str, Floats]:
        with net.create_extractor() as extractor:
            extractor.input(net.input_names()[0], ncnn.Mat(image).clone())
            return {name: np.array(extractor.extract(name)[1]) for name in job.outputs}

    return run


ENGINES = {"sightd": load_sightd, "ncnn": load_ncnn}
_loaded: dict[Job, Run] = {}


def take_turn(engine: str, job: Job, seed: int) -> tuple[float, dict[str, Floats], float]:
    """In the engine's process: a frame's median seconds, the first frame's outputs, and peak megabytes."""
    if job not in _loaded:
        _loaded[job] = ENGINES[engine](job)
    random, shape = np.random.default_rng(seed), (3, job.size[1], job.size[0])
    first = _loaded[job](random.random(shape, np.float32))
    seconds: list[float] = []
    while sum(seconds) < TURN_SECONDS:
        image, started = random.random(shape, np.float32), time.perf_counter()
        _loaded[job](image)
        seconds.append(time.perf_counter() - started)
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return statistics.median(seconds), first, int(peak) * 1024 / 1e6


def prepare(model: str, folder: Path, threads: int) -> tuple[Job, bool]:
    """One ncnn pair for both engines, and whether its weights had to be seeded."""
    subject = open_subject(model, None)
    seeded = subject.weights_path is None
    graph = with_seeded_weights(subject.graph) if seeded else subject.graph
    job = Job(folder / "model.param", folder / "model.bin", subject.graph.size, graph.outputs, threads)
    job.param.write_text(param_text(graph))
    with job.weights.open("wb") as file:
        write_bin(graph, file)
    return job, seeded


def compare(job: Job, rounds: int) -> list[str]:
    seconds: dict[str, list[float]] = {engine: [] for engine in ENGINES}
    outputs, peaks, errors = {}, {}, []
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = {engine: stack.enter_context(ProcessPoolExecutor(1, spawn)) for engine in ENGINES}
        for turn in range(rounds):
            for engine in list(ENGINES)[:: -1 if turn % 2 else 1]:
                time.sleep(SETTLE_SECONDS)
                median, outputs[engine], peaks[engine] = processes[engine].submit(take_turn, engine, job, turn).result()
                seconds[engine].append(median)
            errors += [
                np.linalg.norm(outputs["sightd"][name] - it) / np.linalg.norm(it)
                for name, it in outputs["ncnn"].items()
            ]
    ratios = [ours / theirs for ours, theirs in zip(*seconds.values(), strict=True)]
    return [
        *(f"{1000 * statistics.median(seconds[engine]):.1f}" for engine in ENGINES),
        f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        *(f"{peaks[engine]:.0f}" for engine in ENGINES),
        f"{max(errors):.0e}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*CATALOGUE, "starter"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=12)
    arguments = parser.parse_args()
    print("| model | input | sightd ms | ncnn ms | time ratio (range) | sightd MB | ncnn MB | difference |")
    print("|---" * 8 + "|")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            job, seeded = prepare(model, Path(folder), arguments.threads)
            name = model + (", seeded" if seeded else "")
            print("|", " | ".join([name, "{}x{}".format(*job.size), *compare(job, arguments.rounds)]), "|", flush=True)


if __name__ == "__main__":
    main()
