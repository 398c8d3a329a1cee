import logging
import tempfile
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail every test that would skip")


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


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, homes):
    """No test sees the user's models, cache, socket or proxy, and none can download from outside."""
    home = Path(tempfile.mkdtemp(prefix="", dir=homes))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home))
    monkeypatch.setenv("SIGHTD_MODEL_MIRROR", (home / "no-mirror").as_uri())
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
