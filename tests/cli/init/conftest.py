import json
from types import SimpleNamespace

import pytest

from sightd.cli.main import main
from sightd.daemon.configuration import resolve_config
from sightd.daemon.tools.init import first_config, trial
from sightd.models.catalogue import recommend


@pytest.fixture(autouse=True)
def plugged_in(monkeypatch):
    """The cameras that `init` finds, so that no test opens this machine's own."""
    cameras = []
    monkeypatch.setattr(first_config, "find_cameras", lambda: cameras)
    return cameras


@pytest.fixture(autouse=True)
def starter_times(monkeypatch):
    """The milliseconds that each timing of the starter gives. The last one repeats."""
    times = [10]
    monkeypatch.setattr(recommend, "time_starter", lambda: (times.pop(0) if times[1:] else times[0], "neon"))
    monkeypatch.setattr(recommend, "_PAUSE_SECONDS", 0)
    return times


@pytest.fixture
def tried(monkeypatch):
    """Every camera seems to give frames of 1280x720, and none is contacted. Holds those that were tried."""
    cameras = []

    async def probe(camera, **_):
        cameras.append(camera)
        return {"ok": True, "width": 1280, "height": 720}

    monkeypatch.setattr(trial, "probe", probe)
    monkeypatch.setattr(trial, "fingerprint_to_trust", lambda _: None)
    return cameras


@pytest.fixture
def init(tmp_path, monkeypatch, capfd):
    """Runs it in a scratch folder, and returns what it printed and a way to load what it wrote."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        code, (output, errors) = main(["init", *arguments]), capfd.readouterr()
        assert code == status, errors
        result = json.loads(output) if "--json" in arguments else None
        load = lambda: resolve_config(tmp_path / "sightd.yaml").config  # noqa: E731
        return SimpleNamespace(output=output, errors=errors, result=result, load=load)

    return run
