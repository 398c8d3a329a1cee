import sys

import pytest

from sightd.daemon.cameras import process
from sightd.plugins.registry import SOURCES, STAGES
from tests.support.supervisor import SOURCE, LocalDaemon, write_plugins


@pytest.fixture
def scripted(tmp_path, monkeypatch, toy_model):
    """Makes a `LocalDaemon` whose cameras read a scripted source. Other keywords are the cameras' settings."""

    def make(source, stage=None, pace="camera", cameras=("door",), top=None, **settings):
        write_plugins(tmp_path, source, stage or "pass", pace)
        monkeypatch.syspath_prepend(tmp_path)
        forget_plugins()
        camera = SOURCE | ({"pipeline": {"scripted": "on"}} if stage else {}) | settings
        return LocalDaemon(tmp_path, toy_model, dict.fromkeys(cameras, camera), **top or {})

    def forget_plugins():
        sys.modules.pop("scripted", None)
        for registry in (SOURCES, STAGES):
            vars(registry).pop("_entries", None)

    monkeypatch.setattr(process, "_FIRST_RETRY_SECONDS", 0.01)
    yield make
    forget_plugins()
