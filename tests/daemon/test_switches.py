"""`sightd arm`, `disarm` and `detection` against a running daemon."""

import pytest
from PIL import Image

from sightd.cli.main import main
from sightd.core.journal import Journal
from sightd.core.state import state_file
from sightd.daemon.control import running_daemons
from tests.support.daemon import running_daemon, wait_for
from tests.support.toy import scene, write_toy_model

pytestmark = pytest.mark.rig


def test_the_switches_outlive_a_kill_and_leave_each_other_alone(tmp_path, capsys):
    def run(*words, status=0):
        assert main([*words, "--config", str(tmp_path / "sightd.yaml")]) == status
        return "".join(capsys.readouterr())

    Image.fromarray(scene("red")).save(tmp_path / "red.png")
    model, camera = write_toy_model(tmp_path), {"source": "red.png", "loop": True, "fps": 10}
    with running_daemon(tmp_path, model, {"door": camera, "yard": camera}) as daemon:
        assert daemon.expect("hello")["armed"]
        assert run("disarm") == "disarmed\n"
        assert run("detection", "off", "--camera", "yard") == "yard: detection is off\n"
        assert 'there is no camera "yart"' in run("detection", "on", "--camera", "yart", status=1)
        daemon.expect("camera", camera="yard", detecting=False)
        daemon.expect("detections", camera="door")
        wait_for(lambda: Journal(state_file(tmp_path / "sightd.yaml")).read().get("detecting"))
    with running_daemon(tmp_path, model, {"door": camera, "yard": camera}) as daemon:
        assert not daemon.expect("hello")["armed"]
        wait_for(running_daemons)
        assert run("arm", "--show", "--json") == '{"armed":false}\n'
        assert run("detection") == "door: detection is on\nyard: detection is off\n"
        assert run("detection", "on") == "door: detection is on\nyard: detection is on\n"
        daemon.expect("detections", camera="yard")
        assert run("arm") == "armed\n"
        assert daemon.hello()["armed"]
