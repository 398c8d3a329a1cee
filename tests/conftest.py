import logging
import os
import tempfile
from pathlib import Path

import pytest

# PoCL takes a second for each kernel, unless it has seen that source in an earlier run.
os.environ.setdefault("POCL_CACHE_DIR", str(Path(__file__).resolve().parents[1] / ".rigs" / "pocl"))


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail every test that would skip")
    parser.addoption("--whole-suites", action="store_true", help="the OpenCL rigs run every case, not a sample")


def _fail_if_skipped(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"skipped under --no-skips: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    """Not one numbered folder for each test, which takes longer the more of them there are."""
    return tmp_path_factory.mktemp("h")


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(homes):
    """For the daemons that a module's fixture starts, before `_isolated` is in force."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("XDG_STATE_HOME", str(homes / "state"))
        monkeypatch.delenv("STATE_DIRECTORY", raising=False)
        yield


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, homes):
    """No test sees the user's models, cache, history, socket, proxy or GPU, and none can download from outside."""
    home = Path(tempfile.mkdtemp(prefix="", dir=homes))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home))
    monkeypatch.setenv("SIGHTD_MODEL_MIRROR", (home / "no-mirror").as_uri())
    monkeypatch.setenv("SIGHTD_NO_GPU", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("SIGHTD_MODEL_PATH", "NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "RUNTIME_DIRECTORY"):
        monkeypatch.delenv(name, raising=False)
    yield
    logging.getLogger("sightd").handlers.clear()


@pytest.fixture
def shared_models(monkeypatch):
    from tests.support.needs import shared

    monkeypatch.setenv("SIGHTD_MODEL_PATH", str(shared("models")))
    return shared("models")


@pytest.fixture
def toy_model(tmp_path):
    from tests.support.toy import write_toy_model

    return write_toy_model(tmp_path / "toy")


@pytest.fixture
def faulty_gpu(monkeypatch, tmp_path):
    """`auto` sees a GPU here and in every worker. It wins the race, as the CPU starts with a handicap."""
    from sightd.backends.opencl import discovery
    from sightd.backends.selection import auto_gpu, failover
    from tests.support.engine.gpu_faults import Faults
    from tests.support.needs import ROOT

    if not discovery.has_pyopencl() or not any(
        "Portable" in device.platform for device in discovery.find_devices().devices
    ):
        pytest.skip("needs pyopencl and PoCL")
    (folder := tmp_path / "faults").mkdir()
    (folder / "sitecustomize.py").write_text(
        "import sys\n"
        "if {'sightd.daemon.inference.worker', 'sightd.daemon.ipc.function_worker'} & set(sys.orig_argv):\n"
        # First, since deepstack-python installs a package named "tests".
        f"    sys.path.insert(0, {str(ROOT)!r})\n"
        "    from tests.support.engine.gpu_faults import Faults\n"
        f"    Faults({str(folder)!r}).install()\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd")
    monkeypatch.delenv("SIGHTD_NO_GPU")
    monkeypatch.setattr(failover, "abandoned", set())
    auto_gpu._throttle.reset()
    faults = Faults(folder)
    faults.install(monkeypatch.setattr)
    faults.set("slow_cpu")
    return faults
