"""The tuner and the cache. Each build takes a second, so the tuner has three tiles to choose from here."""

import itertools
import logging
import math
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from sightd.backends.opencl import cache, context
from sightd.backends.opencl.backend import OpenclBackend
from sightd.backends.opencl.cache import DeviceCache
from sightd.backends.opencl.driver import cl
from sightd.backends.opencl.job import Variant
from sightd.backends.opencl.lowering import lower
from sightd.backends.opencl.tuning import tuner, variants
from sightd.backends.opencl.tuning.kernel_bench import KernelBench
from sightd.backends.options import compile_options
from sightd.backends.registry import prepared
from sightd.core.errors import DeviceError
from tests.support.engine.graphs import Builder
from tests.support.engine.opencl import check, opencl_device

USUAL, OTHER = Variant("gemm", 4, 1, 16, 4, 4), Variant("gemm", 2, 1, 16, 4, 4)
LOCAL = Variant("gemm_local", 2, 1, 8, 4, 4, 2)


def pointwise():
    builder = Builder(8, 5, 6)
    builder.conv(builder.conv("in", 8), 8)
    return prepared(builder.graph())


GRAPH = pointwise()
JOB = lower(GRAPH, use_fp16=False).jobs[0]


@pytest.fixture(autouse=True)
def tried(monkeypatch):
    """The variants that were measured, in order."""
    monkeypatch.setattr(variants, "DEFAULT_TILES", (USUAL,))
    monkeypatch.setattr(variants, "OTHER_TILES", (OTHER, LOCAL))
    monkeypatch.setattr(variants, "_GROUPS", ((16, 8),))
    found, measure = [], KernelBench.seconds
    monkeypatch.setattr(KernelBench, "seconds", lambda self, variant: found.append(variant) or measure(self, variant))
    return found


def timings():
    return tuner.Tuner(opencl_device()).timings_of(JOB)


def chosen(program):
    return {layer.variant for layer in program._layers if layer.variant}


def favour(monkeypatch, tile):
    """Keeps the real results, but fakes the timings so that the winner is known."""

    def seconds(self, calls):
        clock(self, calls)
        return (1 if calls[0].kernel.function_name == tile.kernel else 2) / 1000

    clock = KernelBench._timed
    monkeypatch.setattr(KernelBench, "_timed", seconds)


def test_the_fastest_is_taken_and_remembered(tried, monkeypatch):
    favour(monkeypatch, LOCAL)
    assert (chosen(check(GRAPH)), tried) == ({USUAL}, [])
    assert {variant._replace(specialised=False) for variant in chosen(check(GRAPH, gpu_tuning=600))} == {LOCAL}
    assert set(timings()) >= {USUAL, OTHER, LOCAL, LOCAL._replace(specialised=True)}
    tried.clear()
    for seconds in (0, 600):
        assert {variant.kernel for variant in chosen(check(GRAPH, gpu_tuning=seconds))} == {"gemm_local"}
    assert tried == []


def test_tuning_that_runs_out_of_time_goes_on_at_the_next_start(monkeypatch):
    monkeypatch.setattr(tuner, "time", type("Clock", (), {"monotonic": itertools.count().__next__}))
    backend, options, counts = OpenclBackend(), compile_options(1, "fp32", gpu_tuning=1.5), []
    opencl_device()
    untuned = backend.fingerprint(GRAPH, replace(options, gpu_tuning=0))
    while backend.fingerprint(GRAPH, options) is None and len(counts) < 20:
        check(GRAPH, gpu_tuning=1.5)
        counts.append(len(timings()))
    assert counts == list(range(1, len(counts) + 1))
    assert 5 <= len(counts) <= 6
    assert backend.fingerprint(GRAPH, options) != untuned


@pytest.mark.parametrize("fault", ["0.5f * weight", "this does not compile"])
def test_a_variant_that_is_miscompiled_is_never_chosen(fault, monkeypatch):
    favour(monkeypatch, LOCAL)
    source_of = context.source_of

    def damaged(launch):
        return source_of(launch).replace("lane * weight", f"lane * {fault}" if launch.local_bytes else "lane * weight")

    monkeypatch.setattr(context, "source_of", damaged)
    assert {variant.kernel for variant in chosen(check(GRAPH, gpu_tuning=600))} == {"gemm"}
    assert timings()[LOCAL] == math.inf


def test_a_wrong_default_kernel_is_not_run_however_short_the_budget(monkeypatch):
    source_of, is_wrong = context.source_of, {"gemm"}
    monkeypatch.setattr(
        context,
        "source_of",
        lambda launch: (
            source_of(launch).replace("lane * weight", "lane * 0.5f * weight")
            if launch.kernel in is_wrong
            else source_of(launch)
        ),
    )
    monkeypatch.setattr(tuner, "time", type("Clock", (), {"monotonic": itertools.count().__next__}))
    assert chosen(check(GRAPH, gpu_tuning=1.5)) == {LOCAL}
    is_wrong.add("gemm_local")
    shutil.rmtree(DeviceCache(opencl_device()).folder)
    for seconds in (1.5, 0):
        with pytest.raises(DeviceError, match="builds and gives the right result"):
            check(GRAPH, gpu_tuning=seconds)


def test_a_variant_is_dropped_after_two_driver_errors_and_not_one(tried, monkeypatch, caplog):
    timed = KernelBench._timed

    def failing(self, calls):
        if tried[-1] == OTHER:
            raise cl.RuntimeError("OUT_OF_RESOURCES")
        return timed(self, calls)

    monkeypatch.setattr(KernelBench, "_timed", failing)
    check(GRAPH, gpu_tuning=600)
    assert USUAL in timings()
    assert OTHER not in timings()
    assert "tuning has stopped" in caplog.text
    check(GRAPH, gpu_tuning=600)
    assert timings()[OTHER] == math.inf
    assert timings()[LOCAL] < math.inf


def test_no_variant_is_tried_that_would_pass_the_memory_limit(monkeypatch):
    builder, tried = Builder(256, 8, 8), []
    builder.conv("in", 256, 3, pad=1)
    monkeypatch.setattr(KernelBench, "seconds", lambda self, variant: tried.append(variant) or 1.0)
    jobs = lower(prepared(builder.graph()), use_fp16=False).jobs
    # Its weights take 2.4 MB plain, and 4.2 and 9.4 MB in Winograd's forms.
    tuner.Tuner(opencl_device(), 6).tune(context.context_for(opencl_device()), jobs, 600)
    assert {variant.winograd for variant in tried} == {0, 2}


def built_from_source(monkeypatch):
    """Builds in a new context, as a new process would."""
    context.context_for.cache_clear()
    sources, program = [], cl.Program
    with monkeypatch.context() as patch:
        patch.setattr(cl, "Program", lambda *args: sources.extend(args[1:2] * (len(args) == 2)) or program(*args))
        check(GRAPH)
    return len(sources)


def test_binaries_are_reused_and_a_damaged_cache_is_only_a_miss(monkeypatch):
    store = DeviceCache(opencl_device())
    builds = built_from_source(monkeypatch)
    assert (builds, built_from_source(monkeypatch)) == (4, 0)
    first, second, third, fourth = sorted(store.folder.glob("*.bin"))
    first.write_bytes(first.read_bytes()[:-100])
    second.write_bytes(third.read_bytes())
    store.write(third.name, b"what the driver does not take for a binary")
    fourth.unlink()
    os.mkfifo(fourth)
    assert (built_from_source(monkeypatch), built_from_source(monkeypatch)) == (4, 0)


def test_no_changed_byte_gets_through_the_cache():
    store, random = DeviceCache(opencl_device()), np.random.default_rng(0)
    store.write_json("entry.json", [[1, 2.5]])
    whole = (path := store.folder / "entry.json").read_bytes()
    assert store.read_json("entry.json") == [[1, 2.5]]
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ random.integers(1, 256)]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            assert store.read_json("entry.json") is None


def test_a_cache_that_cannot_be_written_costs_no_tuning_time(tried, monkeypatch, tmp_path, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with caplog.at_level(logging.WARNING):
        check(GRAPH, gpu_tuning=600)
    assert tried == []
    assert "stay untuned, as nothing can be saved" in caplog.text


def test_each_driver_has_its_own_entries_and_the_oldest_binaries_go(monkeypatch):
    old, new = (DeviceCache(replace(opencl_device(), driver=version)) for version in ("1", "2"))
    for age, (store, name) in enumerate(((old, "a.json"), (old, "a.bin"), (new, "b.bin"), (new, "c.bin"))):
        store.write(name, bytes(1000))
        os.utime(store.folder / name, (age, age))
    assert new.read("a.json") is None
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    new.prune()
    assert sorted(path.name for path in new.folder.parent.glob("*/*")) == ["a.json", "b.bin", "c.bin"]
