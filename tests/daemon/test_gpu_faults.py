"""The daemon and the doctor, on a GPU that fails, crashes and hangs."""

import asyncio
import itertools
import json
import os
import socket
import subprocess

import pytest

from sightd.cli.main import main
from sightd.config.schema import EngineSettings
from sightd.core.errors import DeviceError
from sightd.daemon.configuration import resolve_config
from sightd.daemon.inference import gpu_policy
from sightd.daemon.inference.client import InferenceClient
from sightd.daemon.inference.scheduler import Scheduler
from sightd.daemon.ipc import function_worker
from sightd.daemon.ipc.shared_memory import SharedMemory
from sightd.daemon.tasks import Tasks
from sightd.daemon.tools.doctor.drivers import report_devices
from tests.support.daemon import DEADLINE, SIGHTD, running_daemon, wait_for
from tests.support.toy import LABELS, cell_box, scene, seen, write_video

pytestmark = pytest.mark.rig

CAMERAS = {"door": {"source": "clip.mp4", "loop": True}}


@pytest.fixture
def folder(tmp_path_factory):
    """Short enough for a socket's path."""
    folder = tmp_path_factory.mktemp("g")
    write_video(folder / "clip.mp4", [scene(LABELS[frame % 3]) for frame in range(6)], rate=30)
    return folder


@pytest.fixture
def systemd(folder, monkeypatch):
    """Waits for a notification that holds some text."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(folder / "notify"))
        listener.settimeout(DEADLINE)
        monkeypatch.setenv("NOTIFY_SOCKET", str(folder / "notify"))
        yield lambda text: wait_for(lambda: text in listener.recv(4096).decode())


def write_config(folder, model, *lines):
    (folder / "c.yaml").write_text("\n".join([f"model: {model}", f"cameras: {json.dumps(CAMERAS)}", *lines]))
    return folder / "c.yaml"


def assert_all_right(messages):
    for message in messages:
        assert message.get("state") != "offline"
        if message["type"] == "detections":
            assert seen(message) == [(LABELS[message["frame"] % 3], cell_box())]


@pytest.mark.parametrize(
    ("fault", "words", "workers_lost"),
    [("launch_fails", "the CPU runs from now on", 0), ("launch_dies", "going on without the GPU", 2)],
)
def test_auto_moves_to_the_cpu_and_says_so(faulty_gpu, folder, toy_model, systemd, fault, words, workers_lost):
    with running_daemon(folder, toy_model, CAMERAS, gpu_tuning=0) as daemon:
        systemd("EXTEND_TIMEOUT_USEC=")
        assert daemon.expect("hello")["backend"] == "opencl"
        daemon.expect("detections")
        faulty_gpu.set(fault)
        wait_for(lambda: "now runs on" in daemon.log)
        hello = daemon.hello()
        assert hello["backend"] != "opencl"
        systemd(f"STATUS=toy on {hello['backend']}")
        assert_all_right(
            itertools.takewhile(lambda message: message.get("seq", 0) < hello["seq"] + 4, daemon.messages())
        )
    assert (daemon.log.count(words), daemon.log.count("starting another")) == (1, workers_lost)


def test_a_named_backend_gets_new_workers_but_never_the_cpu(faulty_gpu, folder, toy_model):
    with running_daemon(folder, toy_model, CAMERAS, backend="opencl", gpu_tuning=0) as daemon:
        daemon.expect("detections")
        faulty_gpu.set("launch_fails")
        assert_all_right(daemon.messages())
        assert daemon.process.wait(DEADLINE) == 1
    assert daemon.log.endswith("OUT_OF_RESOURCES), 5 times in a row\n")


def test_a_driver_that_hangs_while_loading_costs_one_worker(faulty_gpu, folder, toy_model, monkeypatch, capfd, caplog):
    monkeypatch.setattr(gpu_policy, "_COMPILING_SECONDS", 0.1)
    faulty_gpu.set("listing_hangs")

    async def load():
        setup, tasks = resolve_config(write_config(folder, toy_model, "gpu_tuning: 0")), Tasks()
        engine = InferenceClient(setup, Scheduler(), SharedMemory.create(), None)
        engine.start(tasks)
        await asyncio.wait_for(engine.wait_until_loaded(), DEADLINE)
        await tasks.finish()
        return engine.backend_of(setup.card)

    assert asyncio.run(load()) != "opencl"
    assert (caplog.text.count("starting another"), caplog.text.count("without the GPU")) == (1, 1)


def test_only_the_first_worker_tunes_and_losses_on_the_cpu_do_not_count(monkeypatch):
    monkeypatch.delenv("SIGHTD_NO_GPU")
    watch = gpu_policy.GpuPolicy(EngineSettings(gpu="mali"))
    assert watch.settings.gpu_tuning == 10
    for _ in range(3):
        watch.note_compiling()
        watch.note_backend("neon")
        watch.note_loss()
    assert (watch.settings.gpu, watch.settings.gpu_tuning) == ("mali", 0)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("gpu: adreno", 'gpu: no OpenCL device matches "adreno"; give a part of a name, or 0 for '),
        ("gpu: none", 'gpu: gpu is "none"'),
        ("gpu: ' '", "gpu: expected a device's number"),
        ("gpu_memory: 1\nsize: 1024x1024", "gpu_memory: "),
        ("gpu_memory: 512MB", "gpu_memory: expected a whole number"),
        ("gpu_tuning: -1", "gpu_tuning: expected a number greater"),
    ],
)
def test_a_bad_setting_is_named_at_its_line(faulty_gpu, folder, toy_model, capsys, line, text):
    path = write_config(folder, toy_model, "backend: opencl", line)
    assert main(["check", str(path)]) == os.EX_CONFIG
    assert capsys.readouterr().err.startswith(f"{path}:4: {text}")


def test_bench_names_the_device(faulty_gpu, toy_model, capsys):
    assert main(["bench", str(toy_model), "--backend=opencl", "--gpu=0", "--gpu-memory=50", "--runs=1", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["device"]
    assert 0 < result["device_bytes"] <= 50e6


def doctor(capfd, status):
    assert main(["doctor", "--json"]) == status
    return {section["section"]: section for section in map(json.loads, capfd.readouterr().out.splitlines())}


def results(report):
    return {check["backend"]: check["result"] for check in report["backends"]["checks"]}


def test_the_doctor_passes_a_sound_device_and_fails_a_wrong_one(faulty_gpu, capfd):
    report = doctor(capfd, 0)
    (device,) = report["opencl"]["devices"]
    assert (device["number"], device["type"], report["opencl"]["auto_considers"]) == (0, "gpu", True)
    assert (results(report)["opencl"], report["cache"]["writable"]) == ("passed", True)
    faulty_gpu.set("wrong")
    assert main(["doctor"]) == 1
    assert "opencl 0  fp32 FAILED: its results are 1.0e-03 from numpy's" in capfd.readouterr().out


@pytest.mark.parametrize(("fault", "section"), [("listing_dies", "opencl"), ("launch_dies", "backends")])
def test_the_doctor_outlives_a_driver_that_crashes(faulty_gpu, capfd, fault, section):
    faulty_gpu.set(fault)
    report = doctor(capfd, 1)
    assert [name for name, found in report.items() if not found["ok"]] == [section]
    assert "it crashed (Killed)" in json.dumps(report[section])
    assert results(report)["native"] != "failed"


def test_the_doctor_outlives_a_driver_that_hangs(faulty_gpu, monkeypatch, capfd):
    monkeypatch.setattr(function_worker, "_ANSWER_SECONDS", 0.5)
    faulty_gpu.set("listing_hangs")
    with pytest.raises(DeviceError, match="no answer"):
        asyncio.run(function_worker.FunctionWorker().call(report_devices))


def test_no_gpu_and_no_cache_are_not_failures(monkeypatch, tmp_path):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null/cache")
    done = subprocess.run([*SIGHTD, "doctor"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    for words in ('"backend: opencl" has no device\n', "lists no GPU\n  advice: ", "cannot be written"):
        assert words in done.stdout
