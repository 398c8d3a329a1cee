"""The OpenCL backend, apart from the operators that opencl_suite.py covers. It uses few kernels, as each is built."""

import gc
import re
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import sightd
from sightd.backends.opencl import binding, context
from sightd.backends.opencl.backend import OpenclBackend
from sightd.backends.opencl.driver import cl
from sightd.backends.opencl.tuning.tuner import Tuner
from sightd.backends.options import compile_options
from sightd.core.errors import BackendError, DeviceError
from sightd.graph.shapes import with_size
from tests.backends.cases import CASES
from tests.support.engine.graphs import Builder
from tests.support.engine.opencl import TILES, check, force, guard_tensors, on_opencl, opencl_device, reference
from tests.support.engine.oracle import assert_close, random_image


def detector(height=13, width=13):
    builder = Builder(16, height, width)
    x = builder.add(builder.conv("in", 16, 3, pad=1), "in")
    builder.conv(builder.pool(x, 3, pad=1), 255, activation=None)
    return builder.graph()


GRAPH = detector()


def counted(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **more: calls.append((args, more)) or function(*args, **more))
    return calls


def test_a_frame_is_one_upload_and_one_download_with_no_wait_between(monkeypatch):
    program, image = check(GRAPH), random_image(GRAPH.shapes["in"])
    copies, buffers = counted(monkeypatch, cl, "enqueue_copy"), counted(monkeypatch, cl, "Buffer")
    waits = [counted(monkeypatch, *target) for target in ((cl.CommandQueue, "finish"), (cl.Event, "wait"))]
    program.run(image)
    assert [(type(args[1]) is np.ndarray, more.get("is_blocking", True)) for args, more in copies] == [
        (False, False),
        (True, True),
    ]
    assert [buffers, *waits] == [[], [], []]


def test_the_input_may_have_any_strides_and_each_frame_has_its_own_arrays():
    program, image = on_opencl(GRAPH), random_image(GRAPH.shapes["in"])
    first, expected = program.run(image), reference(GRAPH, image)
    for same in (
        image.transpose(1, 2, 0).copy().transpose(2, 0, 1),
        np.asfortranarray(image),
        image.repeat(2, 2)[..., ::2],
    ):
        program.run(-image)
        assert_close(program.run(same), first, 0)
    program.run(-image)
    assert_close(first, expected)


def test_threads_may_share_a_program():
    program, results = on_opencl(GRAPH), {}
    images = [random_image(GRAPH.shapes["in"], seed) for seed in range(6)]
    threads = [threading.Thread(target=lambda n=n: results.update({n: program.run(images[n])})) for n in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for number, image in enumerate(images):
        assert_close(results[number], reference(GRAPH, image))


@pytest.mark.rig
@pytest.mark.parametrize("limit", [12, 1])
def test_work_groups_keep_to_each_kernels_own_limit(limit, monkeypatch):
    # With fast local memory, the usual choice is a kernel that needs its whole group.
    device = replace(opencl_device(), has_fast_local=True, shares_memory=False)
    monkeypatch.setattr("sightd.backends.opencl.backend.choose_device", lambda _: device)
    ask, size = cl.Kernel.get_work_group_info, cl.kernel_work_group_info.WORK_GROUP_SIZE
    monkeypatch.setattr(cl.Kernel, "get_work_group_info", lambda *args: limit if args[1] == size else ask(*args))
    launches = counted(monkeypatch, cl, "enqueue_nd_range_kernel")
    check(CASES["pointwise-230x10x9-to255-k1"])
    assert max(np.prod(args[3]) for args, _ in launches) in range(limit // 2, limit + 1)


@pytest.mark.parametrize("tile", ["gemm-4-1-16-4-4-1", "gemm_local-2-1-8-4-4-2"])
def test_a_launch_with_too_many_groups_goes_in_pieces(tile, monkeypatch):
    monkeypatch.setattr(binding, "MAX_GROUPS", 2)
    force(monkeypatch, TILES[tile])
    check_guards, launches = guard_tensors(monkeypatch), counted(monkeypatch, cl, "enqueue_nd_range_kernel")
    check(CASES["pointwise-230x10x9-to255-k1"])
    check_guards()
    assert max(max(np.array(args[2]) // args[3]) for args, _ in launches) == 2


def refused(*arguments):
    raise cl.RuntimeError("clEnqueueNDRangeKernel failed: OUT_OF_RESOURCES")


FAULTS = {
    "refused": (refused, "OUT_OF_RESOURCES"),
    "failed later": (lambda *_: SimpleNamespace(command_execution_status=-5), "status -5"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_of_any_launch_gives_an_error_and_never_an_earlier_frame(fault, monkeypatch):
    program, launch, (failure, text) = on_opencl(GRAPH), cl.enqueue_nd_range_kernel, FAULTS[fault]
    image, launches = random_image(GRAPH.shapes["in"]), counted(monkeypatch, cl, "enqueue_nd_range_kernel")
    program.run(-image)
    for failing, _ in list(launches):
        monkeypatch.setattr(
            cl,
            "enqueue_nd_range_kernel",
            lambda *args, kernel=failing[1]: (failure if args[1] is kernel else launch)(*args),
        )
        with pytest.raises(DeviceError, match=text):
            program.run(image)
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", launch)
    assert_close(program.run(image), reference(GRAPH, image))


@pytest.mark.parametrize("good_frames", [0, 1])
def test_work_that_the_driver_silently_drops_is_noticed(good_frames, monkeypatch):
    image = random_image(GRAPH.shapes["in"])
    # Its memory, with its stamp, may be the next program's.
    on_opencl(GRAPH).run(image)
    program = on_opencl(GRAPH)
    for _ in range(good_frames):
        program.run(image)
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda queue, *_: cl.enqueue_marker(queue))
    with pytest.raises(DeviceError, match="dropped a frame's work"):
        program.run(image)


def test_a_kernel_that_does_not_build_gives_way_to_another_or_is_an_error(monkeypatch, caplog):
    graph, source_of = CASES["dense-3x41x37-to16-k3-pad1"], context.source_of
    broken = {check(graph)._layers[0].variant.kernel}
    monkeypatch.setattr(
        context, "source_of", lambda launch: source_of(launch) + " unparsable" * (launch.kernel in broken)
    )
    assert check(graph)._layers[0].variant.kernel not in broken
    assert re.search("cannot build a .* kernel: .*unparsable", caplog.text)
    broken |= {"direct", "gemm", "gemm_local"}
    with pytest.raises(DeviceError, match=r"no kernel for a layer of 37.41.16 builds"):
        on_opencl(graph)


def test_fp16_without_the_extension_is_refused_with_the_reason(monkeypatch):
    device = replace(opencl_device(), has_fp16=False)
    monkeypatch.setattr("sightd.backends.opencl.backend.choose_device", lambda _: device)
    with pytest.raises(BackendError, match=r"has no fp16 arithmetic \(cl_khr_fp16\)"):
        on_opencl(GRAPH, "fp16")
    assert on_opencl(GRAPH, "auto").precision == "fp32"


def test_a_memory_limit_is_kept_as_the_driver_sees_it_or_refused_with_the_figure(monkeypatch):
    builder = Builder(256, 12, 12)
    builder.conv(builder.conv("in", 256, 3, pad=1), 256, 3, pad=1)
    graph, held = builder.graph(), {}
    with pytest.raises(BackendError, match="needs 6 MB on the GPU at the least; raise gpu_memory") as refusal:
        on_opencl(graph, gpu_memory=5)
    assert refusal.value.setting == "gpu_memory"
    for limit in (None, 6):
        gc.collect()
        with monkeypatch.context() as patch:
            buffers = counted(patch, cl, "Buffer")
            held[limit] = check(graph, gpu_memory=limit).device_bytes
        assert held[limit] == sum(more["hostbuf"].nbytes if more else args[2] for args, more in buffers)
    assert held[6] <= 6e6 < held[None]


def test_a_verdict_on_fp32_does_not_apply_to_fp16(monkeypatch):
    fingerprints = set()
    for device in (replace(opencl_device(), has_fp16=supported) for supported in (False, True)):
        monkeypatch.setattr("sightd.backends.opencl.backend.choose_device", lambda _, device=device: device)
        fingerprints.add(OpenclBackend().fingerprint(GRAPH, compile_options(1)))
    assert len(fingerprints) == 2


def test_frames_that_choose_their_size_do_not_pay_for_tuning_the_models_own(monkeypatch, toy_model):
    opencl_device()
    tuned = []
    monkeypatch.setattr(Tuner, "tune", lambda self, context, jobs, seconds: tuned.append(jobs[0].source.shape))
    detector = sightd.Detector(toy_model, backend="opencl", size="fit", gpu_tuning=5)
    assert tuned == []
    detector.detect(np.zeros((50, 100, 3), np.uint8))
    assert [width > height for _, height, width in tuned] == [True]


def test_programs_for_two_sizes_share_their_weights_and_free_them(monkeypatch):
    graph = detector()
    programs = [on_opencl(graph)]
    buffers = counted(monkeypatch, cl, "Buffer")
    programs.append(on_opencl(with_size(graph, (12, 13))))
    assert len(buffers) == 1
    programs.clear()
    on_opencl(graph)
    assert len(buffers) == 6


def test_each_layer_is_timed():
    timings = on_opencl(GRAPH).time_layers(random_image(GRAPH.shapes["in"]), 2)
    assert [re.sub(r"_\d+x\d+.*_f32", "", timing.kernel).replace("_local", "") for timing in timings[1:]] == [
        "sliding_opencl",
        "gemm_opencl",
        "map_f32_opencl",
    ]
    assert all(timing.seconds > 0 for timing in timings)
    assert [(timing.peak_share > 0, timing.weight_bytes) for timing in timings[1:3]] == [
        (False, 0),
        (True, 16 * 256 * 4),
    ]
