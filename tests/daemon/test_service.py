"""`sightd service` on a folder that stands for the root. tests/rigs/test_systemd.py runs what it writes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sightd.cli.main import main
from sightd.config.changes.file import changes_file, find_changes_file, read_changes, write_changes
from sightd.config.changes.records import Change
from sightd.daemon.tools.service.needs import Needs
from sightd.daemon.tools.service.sandbox import View
from sightd.daemon.tools.service.units import render_units
from tests.support.needs import ROOT, program

# Each is in systemd 252's manual. Look a new one up before it is added.
KNOWN_TO_252 = """
After CacheDirectory CapabilityBoundingSet Description DeviceAllow DevicePolicy Environment EnvironmentFile ExecReload
ExecStart ExecStopPost Group KillMode LimitCORE ListenStream LockPersonality NoNewPrivileges PrivateTmp
ProtectControlGroups ProtectHome ProtectHostname ProtectKernelLogs ProtectKernelModules ProtectKernelTunables
ProtectProc ProtectSystem RemoveOnStop Restart RestartPreventExitStatus RestartSec RestrictAddressFamilies
RestrictNamespaces RestrictRealtime RestrictSUIDSGID RuntimeDirectory RuntimeDirectoryPreserve SocketGroup SocketMode
SocketUser StateDirectory StateDirectoryMode SupplementaryGroups SyslogIdentifier SystemCallArchitectures
SystemCallErrorNumber SystemCallFilter TimeoutStartSec TimeoutStopSec Type UMask User WantedBy Wants WatchdogSec
"""
DEMO = "cameras: {door: {source: 'demo:photos'}}\n"


def settings(text):
    found = {}
    for key, _, value in (line.partition("=") for line in text.splitlines() if line[:1].isalpha()):
        found.setdefault(key, []).append(value)
    return found


def test_the_shipped_units_reach_cameras_and_suit_systemd_252():
    unit = settings("".join(path.read_text() for path in (ROOT / "systemd").iterdir()))
    assert set(unit) <= set(KNOWN_TO_252.split())
    assert unit["Type"] == ["notify"]
    assert {f"char-{device} rw" for device in ("video4linux", "media", "dma_heap", "drm")} <= set(unit["DeviceAllow"])
    assert unit["SupplementaryGroups"] == ["video render"]
    assert set(unit["RestrictAddressFamilies"][0].split()) == {"AF_UNIX", "AF_INET", "AF_INET6", "AF_NETLINK"}
    assert unit["SystemCallFilter"] == ["@system-service"]


def test_with_no_socket_among_the_outputs_there_is_no_socket_unit():
    needs = Needs(Path("/usr/bin/python3"), Path("/etc/s.yaml"), (), (), {}, (), socket=None)
    ((name, text),) = render_units(needs, View((), follows_edits=True)).items()
    assert name == "sightd.service"
    assert "sightd.socket" not in text
    assert settings(text)["RestartPreventExitStatus"] == ["78"]


@pytest.fixture
def place(tmp_path):
    """Under /tmp, which the unit hides as it does /home."""
    if not tmp_path.is_relative_to("/tmp"):
        pytest.skip("needs pytest's folders under /tmp")
    umask = os.umask(0o022)
    for name in ("root", "my 5% $x"):
        (tmp_path / name).mkdir()
    yield tmp_path
    os.umask(umask)


@pytest.fixture
def service(place, capsys):
    def run(*arguments, config=None, status=0):
        path = place / "my 5% $x/s.yaml"
        if config:
            path.write_text(config)
        words = ["service", *arguments, *([str(path)] if config else []), "--root", str(place / "root")]
        code, (output, errors) = main(words), capsys.readouterr()
        assert code == status, errors
        return errors if status else output

    return run


@pytest.fixture
def units(place):
    program("systemd-sysusers")
    if os.geteuid():
        pytest.skip("needs root")
    return place / "root/etc/systemd/system"


def test_the_unit_names_this_python_and_all_that_the_configuration_needs(place, service, toy_model, monkeypatch):
    for name in ("etc/sightd/credentials/yard", "etc/sightd/environment", "../secret"):
        (path := place / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("GATE=hunter2\n")
    shutil.copy(ROOT / "plugins/sources/samples/astronaut.jpg", place / "real.jpg")
    (place / "my 5% $x/link.jpg").symlink_to(place / "real.jpg")
    monkeypatch.setenv("SIGHTD_MODEL_PATH", str(place / "root/etc/sightd"))
    monkeypatch.setenv("HOME", str(place))
    config = f"""
cameras:
  door: {{source: link.jpg, model: {toy_model}}}
  yard: {{source: "rtsp://127.0.0.1:1/", username: a, password: {{credential: yard}}}}
  gate: {{source: "rtsp://127.0.0.1:1/", username: a, password: {{env: GATE}}}}
  shed: {{source: "rtsp://127.0.0.1:1/", username: a, password: {{file: ~/secret}}}}
outputs: {{socket: {{path: /run/a b/5%.sock}}}}
"""
    printed = service("install", "--print", config=config)
    unit = settings(printed)
    assert unit["ExecStart"] == [f'":{sys.executable}" -P -m sightd run "{place}/my 5%% $x/s.yaml"']
    assert unit["ListenStream"] == ["/run/a b/5%%.sock"]
    assert unit["LoadCredential"] == ["yard:/etc/sightd/credentials/yard"]
    assert f'"SIGHTD_MODEL_PATH={place}/root/etc/sightd"' in unit["Environment"]
    assert f'"HOME={place}"' in unit["Environment"]
    mounts = {Path(setting[2:-1]) for setting in unit["BindReadOnlyPaths"]}
    own = {place / name for name in ("my 5%% $x", "real.jpg", "secret", "root/etc/sightd")}
    assert {mount for mount in mounts if mount.is_relative_to(place)} == own | set((place / "toy").iterdir())
    assert "hunter2" not in printed
    assert "GATE" not in os.environ
    assert not (place / "root/etc/systemd").exists()


def test_a_configuration_in_a_closed_folder_is_shown_alone_and_cannot_be_reloaded(place, service):
    assert "ExecReload" in settings(service("install", "--print", config=DEMO))
    (place / "my 5% $x").chmod(0o700)
    unit = settings(service("install", "--print", config=DEMO))
    assert f'"-{place}/my 5%% $x/s.yaml"' in unit["BindReadOnlyPaths"]
    assert "ExecReload" not in unit


@pytest.mark.parametrize(
    ("config", "status", "reason"),
    [
        (DEMO + "modle: starter", 78, 'did you mean "model"'),
        (DEMO + "outputs: {socket: {path: '/run/a\"b'}}", 1, "holds a quote"),
        (
            "cameras: {a: {source: 'rtsp://127.0.0.1/', password: {credential: a}}}",
            78,
            "root/etc/sightd/credentials/a; put",
        ),
        ("cameras: {a: {source: 'rtsp://127.0.0.1/', password: {env: PATH}}}", 78, "etc/sightd/environment; set"),
    ],
)
def test_what_the_service_could_not_run_installs_nothing(place, service, config, status, reason):
    assert reason in service("install", config=config, status=status)
    assert not any((place / "root").iterdir())


def test_a_file_that_the_service_could_not_read_is_named(place, service):
    (place / "my 5% $x/s.yaml").touch(0o600)
    assert f"cannot read {place}/my 5% $x/s.yaml" in service("install", config=DEMO, status=1)


def test_install_makes_the_user_and_uninstall_leaves_it_and_the_users_changes(place, service, units):
    for _ in range(2):
        service("install", config=DEMO)
    assert (place / "root/etc/passwd").read_text().count("sightd:x:") == 1
    assert (units / "sockets.target.wants/sightd.socket").readlink() == Path("/etc/systemd/system/sightd.socket")
    assert (units / "multi-user.target.wants/sightd.service").is_symlink()
    (units / "sightd.service.d").mkdir()
    assert service("uninstall").count("removed") == 2
    assert [path.name for path in units.rglob("sightd*")] == ["sightd.service.d"]
    assert "no service is installed" in service("uninstall")


def test_the_service_takes_over_the_changes_from_the_users_own_page(place, service, units):
    config = place / "my 5% $x/s.yaml"
    write_changes(find_changes_file(config), [Change("door", ("threshold",), 0.7, None)])
    service("install", config=DEMO)
    handed_over = changes_file(config, place / "root/var/lib/sightd")
    assert [change.value for change in read_changes(handed_over)] == [0.7]
    assert f"sightd:x:{handed_over.parent.stat().st_uid}:" in (place / "root/etc/passwd").read_text()


def test_kept_events_need_nothing_more_in_the_state_folder(service):
    unit = settings(
        service("install", "--print", config=DEMO + "outputs: {history:, snapshots: {path: /var/lib/sightd/a}}")
    )
    assert (unit["StateDirectory"], unit["StateDirectoryMode"]) == (["sightd"], ["0750"])
    assert not {"ReadWritePaths", "BindPaths"} & set(unit)


def test_folders_elsewhere_are_made_for_the_service_and_opened_to_it(place, service, units):
    service("install", config=DEMO + "outputs: {history: {path: /srv/no such/h.db}, snapshots: {path: seen}}")
    unit = settings((units / "sightd.service").read_text())
    assert unit["ReadWritePaths"] == ['"-/srv/no such"']
    assert unit["BindPaths"] == [f'"-{place}/my 5%% $x/seen"']
    for folder in ("/srv/no such", f"{place}/my 5% $x/seen"):
        made = Path(f"{place}/root{folder}").stat()
        assert f"sightd:x:{made.st_uid}:{made.st_gid}:" in (place / "root/etc/passwd").read_text()
        assert made.st_mode & 0o777 == 0o750


def test_a_folder_of_the_users_is_written_only_if_they_have_opened_it(place, service):
    config = DEMO + "outputs: {history: {path: h.db}}"
    assert f"cannot write in {place}/my 5% $x; give" in service("install", config=config, status=1)
    assert "s.yaml is not a folder" in service("install", config=config.replace("h.db", "s.yaml/h.db"), status=1)
    (place / "my 5% $x").chmod(0o777)
    unit = settings(service("install", "--print", config=config))
    assert unit["BindPaths"] == [f'"-{place}/my 5%% $x"']
    assert unit["BindPaths"][0] not in unit.get("BindReadOnlyPaths", [])


def test_outputs_get_their_files_folders_and_secrets(place, service):
    (place / "root/etc/sightd/credentials").mkdir(parents=True)
    path = place / "root/etc/sightd/environment"
    (place / "root/etc/sightd/credentials/hook").write_text("hunter2")
    request = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out ca.pem -subj /CN=ca"
    subprocess.run([program("openssl"), *request.split()], cwd=place, check=True, capture_output=True)
    config = f"""{DEMO}
outputs:
  jsonl: {{path: /srv/no such/seen.jsonl}}
  webhook: {{url: {{env: HOOK}}, token: {{credential: hook}}, ca_file: ../ca.pem, headers: {{env: test}}}}
"""
    path.write_text("HOOK=hunter2\n")
    assert "url: expected http" in service("install", "--print", config=config, status=78)
    path.write_text('# HOOK=1\nHOOK = "https://127.0.0.1:1/hunter2"\n')
    unit = settings(printed := service("install", "--print", config=config))
    assert unit["ReadWritePaths"] == ['"-/srv/no such"']
    assert f'"-{place}/ca.pem"' in unit["BindReadOnlyPaths"]
    assert unit["LoadCredential"] == ["hook:/etc/sightd/credentials/hook"]
    assert "hunter2" not in printed
    (place / "ca.pem").chmod(0o600)
    assert f"cannot read {place}/ca.pem" in service("install", "--print", config=config, status=1)


def test_each_output_of_a_list_gets_its_folder_and_its_secret(place, service, monkeypatch):
    (place / "root/etc/sightd/credentials").mkdir(parents=True)
    for name in ("first", "second"):
        (place / "root/etc/sightd/credentials" / name).write_text(f"http://127.0.0.1:1/{name}")
    monkeypatch.setenv("HOME", "/srv/no-home")
    config = f"""{DEMO}
outputs:
  socket: [{{path: /srv/no-sockets/a.sock}}, {{}}]
  jsonl: [{{path: /srv/no-logs/a.jsonl}}, {{path: ~/b.jsonl}}]
  webhook: [{{url: {{credential: first}}}}, {{url: {{credential: second}}}}]
"""
    unit = settings(service("install", "--print", config=config))
    assert unit["ListenStream"] == ["/run/sightd/sightd.sock"]
    assert unit["ReadWritePaths"] == ['"-/srv/no-home"', '"-/srv/no-logs"', '"-/srv/no-sockets"']
    assert unit["LoadCredential"] == [f"{name}:/etc/sightd/credentials/{name}" for name in ("first", "second")]
    assert '"HOME=/srv/no-home"' in unit["Environment"]


def test_a_detector_with_no_cameras_gets_its_label_map_and_its_endpoints_folder(place, service, caplog):
    (place / "map.txt").write_text("0 person\n1 dog\n")
    config = "outputs: {frigate: {endpoint: 'ipc:///run/sightd/zmq', labelmap: ../map.txt}}"
    unit = settings(service("install", "--print", config=config))
    assert f'"-{place}/map.txt"' in unit["BindReadOnlyPaths"]
    assert not {"ReadWritePaths", "BindPaths", "ListenStream"} & set(unit)
    assert "docker.service" in unit["Before"][0].split()
    assert "after a reboot" not in caplog.text
    unit = settings(service("install", "--print", config=config.replace("/run/sightd", "/run/no-such")))
    assert unit["ReadWritePaths"] == ['"-/run/no-such"']
    assert "/run/no-such may be gone after a reboot" in caplog.text


@pytest.mark.parametrize("name", ["sightd.service", "sightd.socket"])
def test_a_unit_that_it_did_not_write_is_left_alone(service, units, name):
    units.mkdir(parents=True)
    shutil.copy(ROOT / "systemd" / name, units)
    assert "did not write" in service("install", config=DEMO, status=1)
    assert "did not write" in service("uninstall", status=1)
    assert [path.read_text() for path in units.iterdir()] == [(ROOT / "systemd" / name).read_text()]


@pytest.mark.rig
def test_a_credential_in_a_list_is_loaded(place, service):
    (place / "root/etc/sightd/credentials").mkdir(parents=True)
    (place / "root/etc/sightd/credentials/phone").write_text("json://127.0.0.1/a")
    config = DEMO + "outputs: {notify: {urls: ['json://127.0.0.1/b', {credential: phone}]}}"
    unit = settings(service("install", "--print", config=config))
    assert unit["LoadCredential"] == ["phone:/etc/sightd/credentials/phone"]
