import shutil

import pytest

from sightd.cli.main import main
from sightd.plugins.sources.demo import SAMPLES
from tests.support.daemon import running_daemon, wait_for


@pytest.mark.rig
def test_a_missing_file_takes_only_its_own_camera_offline_until_it_is_there(toy_model, tmp_path_factory, capsys):
    folder = tmp_path_factory.mktemp("d")
    sources = {"clip": "gone.mp4", "uploads": "incoming", "door": "demo:photos"}
    cameras = {name: {"source": source, "loop": True, "fps": 2} for name, source in sources.items()}
    with running_daemon(folder, toy_model, cameras) as daemon:
        daemon.expect("detections", camera="door")
        for name in ("clip", "uploads"):
            wait_for(lambda name=name: sources[name] in daemon.hello()["cameras"][name].get("reason", ""))
            assert daemon.hello()["cameras"][name]["state"] == "offline"
        assert "reloaded: " in daemon.reload()
        assert main(["check", str(folder / "sightd.yaml")]) == 78
        assert "gone.mp4 does not exist" in capsys.readouterr().err
        shutil.copytree(SAMPLES, folder / "incoming")
        daemon.expect("detections", camera="uploads")
