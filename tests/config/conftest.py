import pytest

from sightd.daemon.configuration import resolve_config


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads text or bytes as door.yaml, from another working folder."""
    (tmp_path / "clip.mp4").touch()
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")

    def load(content):
        (tmp_path / "door.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return resolve_config(tmp_path / "door.yaml").config

    return load
