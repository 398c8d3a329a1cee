"""Measures sightd and its peers on one model."""

import importlib.util
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from benchmarks.harness.job import CannotRunError, Outputs
from benchmarks.harness.models import Model, difference, reference_outputs
from benchmarks.harness.process import EngineProcess, interleaved
from benchmarks.harness.report import Ratio
from benchmarks.harness.runners import ENGINES

# The first frame of all and one after the last turn, so that an engine which repeats an old result fails.
CHECKED_SEEDS = FIRST_SEED, LAST_SEED = 1_000_001, 1_000_002


@dataclass(frozen=True)
class Figures:
    median_ms: float
    sightd_speedup: Ratio
    peak_mb: float
    first_result_ms: float
    difference: float
    round_ms: list[float]


@dataclass(frozen=True)
class Comparison:
    model: str
    size: tuple[int, int]
    seeded: bool
    int8: bool
    engines: dict[str, Figures]
    left_out: dict[str, str]

    @property
    def title(self) -> str:
        return f"{self.model}{', seeded' if self.seeded else ''}, {self.size[0]}x{self.size[1]}"


class _Field:
    """The engines that are still in. A peer that fails drops out; sightd's failure ends the comparison."""

    def __init__(self, peers: Sequence[str]) -> None:
        self.engines = ["sightd", *peers]
        self.left_out: dict[str, str] = {}

    @contextmanager
    def attempt(self, engine: str) -> Iterator[None]:
        try:
            yield
        except CannotRunError as error:
            if engine == "sightd":
                raise
            self.engines.remove(engine)
            self.left_out[engine] = str(error)

    def turns(self, stage: str, rounds: int = 1) -> Iterator[tuple[int, str]]:
        turns = list(interleaved(self.engines, rounds))
        return (turn for turn in tqdm(turns, stage, leave=False, disable=None) if turn[1] in self.engines)


def compare(name: str, model: Model, peers: Sequence[str], rounds: int, starts: int) -> Comparison:
    field, job = _Field(peers), model.job
    for _, engine in field.turns("converting"):
        with field.attempt(engine):
            _convert(engine, model)

    processes: dict[str, EngineProcess] = {}
    start_ms, round_ms = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    outputs: dict[str, list[Outputs]] = {}
    peaks: dict[str, float] = {}
    with ExitStack() as stack:
        for _, engine in field.turns("starting", starts):
            with field.attempt(engine):
                if engine in processes:
                    processes[engine].close()
                processes[engine] = stack.enter_context(EngineProcess(engine, job))
                seconds, first = processes[engine].call("load", FIRST_SEED)
                start_ms[engine].append(1000 * seconds)
                outputs[engine] = [first]
        for number, engine in field.turns("timing", rounds):
            with field.attempt(engine):
                round_ms[engine].append(1000 * processes[engine].call("turn", number))
        for _, engine in field.turns("checking"):
            with field.attempt(engine):
                peaks[engine] = processes[engine].call("peak_megabytes")
                outputs[engine].append(processes[engine].call("outputs", LAST_SEED))

    expected = reference_outputs(job, CHECKED_SEEDS)
    if model.ranks_rows:
        expected, outputs = _sorted(expected), {engine: _sorted(frames) for engine, frames in outputs.items()}
    figures = {
        engine: Figures(
            median_ms=statistics.median(round_ms[engine]),
            sightd_speedup=Ratio.by_round(round_ms[engine], round_ms["sightd"]),
            peak_mb=peaks[engine],
            first_result_ms=statistics.median(start_ms[engine]),
            difference=difference(outputs[engine], expected),
            round_ms=round_ms[engine],
        )
        for engine in field.engines
    }
    return Comparison(name, job.size, model.seeded, model.int8, figures, field.left_out)


def _sorted(frames: Sequence[Outputs]) -> list[Outputs]:
    return [{name: np.sort(values, axis=0) for name, values in frame.items()} for frame in frames]


def _convert(engine: str, model: Model) -> None:
    """In a process of its own, so that a converter's time and memory are not charged to its engine."""
    if not importlib.util.find_spec(ENGINES[engine].package):
        raise CannotRunError("it is not installed")
    if not ENGINES[engine].convert:
        return
    if not importlib.util.find_spec("onnx"):
        raise CannotRunError("it needs the onnx package, which is not installed")
    if any(conv.quantization for _, conv in model.graph.convolutions()):
        raise CannotRunError("the ONNX export has no int8 layers")
    from sightd.backends.registry import prepared
    from sightd.graph.onnx.export.writer import export_onnx

    if not (path := model.job.folder / "model.onnx").exists():
        path.write_bytes(export_onnx(prepared(model.graph)))
    with EngineProcess(engine, model.job) as process:
        process.call("convert")
