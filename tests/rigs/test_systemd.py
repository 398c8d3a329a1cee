"""The units that `sightd service install` writes, under real systemd in a container."""

import json
import shutil

import pytest

from tests.rigs.support.guest import HOME, PYTHON, container
from tests.support.needs import ROOT

pytestmark = pytest.mark.rig

FOLDER = f"{HOME}/door 50% $HOME"
CONFIG = f"{FOLDER}/sightd.yaml"
PASSWORD = "s3cret-of-the-yard"
# The pictures lie outside the configuration's folder, and nothing listens at the yard's address.
CAMERAS = """
cameras:
  door: {source: ../pictures, loop: true, fps: 2}
  yard: {source: "rtsp://127.0.0.1:1/live", username: admin, password: {credential: yard}}
"""
INSTALL = f"{PYTHON} -m sightd service install '{CONFIG}'"


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    with container(tmp_path_factory.mktemp("container")) as guest:
        shutil.copy(ROOT / "plugins/sources/samples/astronaut.jpg", guest.shared)
        guest.run(f"install -D -m 644 -t {HOME}/pictures /mnt/astronaut.jpg; echo diary > {HOME}/diary")
        guest.write("/etc/sightd/credentials/yard", PASSWORD)
        guest.run("chmod -R go= /etc/sightd/credentials")
        # These tests start it far more often than a machine would.
        guest.write("/etc/systemd/system/sightd.service.d/rig.conf", "[Unit]\nStartLimitIntervalSec=0\n")
        guest.write(CONFIG, CAMERAS)
        guest.run(INSTALL)
        yield guest


@pytest.fixture
def guest(system):
    system.write(CONFIG, CAMERAS)
    system.run("systemctl start sightd")
    return system


def first_person(guest, socket=""):
    """By a subscriber that connects now."""
    watch = f"{PYTHON} -m sightd watch {socket} --json --type detections --label person"
    return json.loads(guest.run(f"""grep -m 1 '"type":"detections".*"score"' <(timeout 120 {watch})"""))


def wait_for_successor(guest, pid):
    guest.wait_for(f"[ $(systemctl show -P MainPID sightd) != {pid} ] && systemctl -q is-active sightd")


def test_it_starts_confined_and_detects(guest):
    assert guest.run("systemctl is-enabled sightd.service sightd.socket").split() == ["enabled"] * 2
    # Once a visit is open, `hello` holds a score too.
    guest.run(f"grep -q '\"visit\"' <(timeout 120 {PYTHON} -m sightd watch --json)")
    assert first_person(guest)["camera"] == "door"
    guest.wait_for("systemctl show -P StatusText sightd | grep -q fps")
    pid = guest.show("MainPID")
    assert guest.run(f"ps -o user= {pid}") == "sightd"
    assert guest.run(f"ls /proc/{pid}/root{HOME}").splitlines() == ["door 50% $HOME", "my 100% $venv", "pictures"]
    assert guest.run("stat -c '%a %U %G' /run/sightd/sightd.sock") == "660 sightd sightd"
    assert PASSWORD not in guest.run("journalctl; systemctl status --full sightd; ps axww; systemctl cat sightd")


def test_workers_get_neither_the_socket_nor_its_variables(guest):
    first_person(guest)
    pid = guest.show("MainPID")
    listener = guest.run(f"readlink /proc/{pid}/fd/3")
    # The worker of the camera that is offline may end meanwhile.
    held = guest.run(f"for it in $(pgrep -P {pid}); do ls -l /proc/$it/fd && cat /proc/$it/environ || true; done")
    assert listener.startswith("socket:")
    assert "RUSTICL_ENABLE" in held
    assert listener not in held
    assert "LISTEN_" not in held


def test_a_reload_keeps_the_process_and_its_subscribers_and_survives_a_bad_file(guest):
    pid = guest.show("MainPID")
    guest.run(f"{PYTHON} -m sightd watch --json &> /tmp/seen &")
    guest.wait_for("grep -q hello /tmp/seen")
    guest.write(CONFIG, CAMERAS.replace("fps", "fsp"))
    guest.run("systemctl reload sightd")
    guest.wait_for("journalctl -u sightd | grep -q 'fsp: unknown key'")
    guest.write(CONFIG, CAMERAS.replace("door", "porch"))
    guest.run("systemctl reload sightd")
    guest.wait_for("""grep -q '"camera":"porch".*person' /tmp/seen && systemctl -q is-active sightd""")
    assert guest.show("MainPID") == pid


def test_a_stop_leaves_no_process_and_a_subscriber_starts_it_again(guest):
    first_person(guest)
    guest.run("systemctl stop sightd.service")
    assert guest.show("Result") == "success"
    guest.run("pgrep -u sightd", status=1)
    assert "SIGKILL" not in guest.run(
        f"journalctl -u sightd --since=@$(date +%s -d '{guest.show('ExecMainStartTimestamp')}')"
    )
    assert guest.show("ActiveState", "sightd.socket") == "active"
    assert first_person(guest)["camera"] == "door"


def test_it_is_restarted_after_a_kill_and_a_subscriber_reconnects(guest):
    watcher = guest.run(f"{PYTHON} -m sightd watch --reconnect &> /tmp/again & echo $!")
    guest.wait_for("grep -q person /tmp/again")
    guest.run(f"kill -KILL {guest.show('MainPID')}")
    guest.wait_for("[ $(grep -c ' runs ' /tmp/again) = 2 ]")
    guest.run(f"kill {watcher}")


def test_the_watchdog_ends_a_daemon_that_hangs(guest):
    override = "/etc/systemd/system/sightd.service.d/watchdog.conf"
    guest.write(override, "[Service]\nWatchdogSec=6\nTimeoutAbortSec=1\n")
    guest.run("systemctl daemon-reload; systemctl restart sightd")
    pid = guest.show("MainPID")
    guest.run("sleep 8")
    assert guest.show("MainPID") == pid
    guest.run(f"kill -STOP {pid}")
    wait_for_successor(guest, pid)
    assert "Failed with result 'watchdog'" in guest.journal()
    guest.run(f"rm {override}; systemctl daemon-reload; systemctl restart sightd")


def test_a_bad_configuration_ends_it_for_good_even_with_a_subscriber_knocking(guest):
    guest.run("systemctl stop sightd.service")
    guest.write(CONFIG, "cameras: {}\n")
    watcher = guest.run(f"{PYTHON} -m sightd watch --reconnect &> /dev/null & echo $!")
    guest.wait_for("systemctl -q is-failed sightd")
    # Twice RestartSec.
    guest.run(f"sleep 4; kill {watcher}")
    assert (guest.show("ActiveState"), guest.show("ExecMainStatus")) == ("failed", "78")
    assert guest.journal().count("name at least one camera") == 1


def test_events_are_kept_and_the_group_can_read_them(guest):
    guest.write(CONFIG, CAMERAS + "outputs: {socket:, history:, snapshots: {path: seen}}\n")
    guest.run(INSTALL)
    # The home's owner, who is not root.
    guest.run(f"chown 1234 {HOME}")
    events = f"setpriv --reuid=1234 --regid=1234 --groups=$(id -g sightd) {PYTHON} -m sightd events '{CONFIG}'"
    guest.wait_for(f"{events} | grep -q 'door  visit  person.*/seen/door/.*jpg'")
    guest.run("systemctl stop sightd.socket sightd.service")
    assert "(stopped)" in guest.run(events)
    assert "join the group" in guest.run(events.replace("$(id -g sightd)", "1234") + " 2>&1", status=1)
    guest.run(f"rm -r '{FOLDER}/seen'")


def test_installing_again_moves_the_socket_and_uninstalling_leaves_only_the_data(guest):
    guest.write(CONFIG, CAMERAS + "outputs: {socket: {path: own.sock}}\n")
    guest.run(INSTALL)
    assert first_person(guest, f"'{FOLDER}/own.sock'")["camera"] == "door"
    guest.run("[ ! -e /run/sightd/sightd.sock ]")
    guest.run(f"{PYTHON} -m sightd service uninstall")
    guest.run("pgrep -u sightd", status=1)
    assert guest.run("find /etc/systemd -name sightd.service -o -name sightd.socket") == ""
    assert guest.show("LoadState") == "not-found"
    assert guest.run(f"ls '{FOLDER}'; ls /etc/sightd/credentials").split() == ["sightd.yaml", "yard"]
    guest.write(CONFIG, CAMERAS)
    guest.run(INSTALL)
