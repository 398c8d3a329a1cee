"""The doctor's cameras, probes and board. Its GPUs and backends are in test_gpu_faults.py."""

import itertools
import json
import subprocess
import time

import pytest

from sightd.cli.main import main
from sightd.daemon.tools.doctor import health, probe, sections
from tests.support.daemon import SIGHTD
from tests.support.servers import http_server, jpeg, stream_mjpeg
from tests.support.toy import scene

ZONE, POLICY = "class/thermal/thermal_zone0", "devices/system/cpu/cpufreq/policy4"
FLAGS = "devices/platform/soc/soc:firmware/get_throttled"
SOUND_BOARD = {
    f"{ZONE}/type": "cpu-thermal",
    f"{ZONE}/temp": 61500,
    f"{ZONE}/trip_point_0_type": "active",
    f"{ZONE}/trip_point_0_temp": 50000,
    f"{ZONE}/trip_point_1_type": "critical",
    f"{ZONE}/trip_point_1_temp": 110000,
    "class/thermal/thermal_zone1/temp/unreadable": "",
    "class/thermal/cooling_device0/type": "pwm-fan",
    "class/thermal/cooling_device0/cur_state": 2,
    "class/thermal/cooling_device1/type": "cpufreq-cpu4",
    "class/thermal/cooling_device1/cur_state": 0,
    f"{POLICY}/related_cpus": "4 5",
    f"{POLICY}/scaling_governor": "ondemand",
    f"{POLICY}/scaling_max_freq": 2400000,
    f"{POLICY}/cpuinfo_max_freq": 2400000,
    "class/hwmon/hwmon1/name": "rpi_volt",
    "class/hwmon/hwmon1/in0_lcrit_alarm": 0,
    FLAGS: 0,
}


@pytest.mark.parametrize(
    ("changes", "warnings"),
    [
        ({}, []),
        ({f"{ZONE}/temp": 78000}, ["cpu-thermal is at 78 C, and its limit is 80 C"]),
        ({f"{ZONE}/trip_point_0_type": "passive"}, ["cpu-thermal is at 62 C, and its limit is 50 C"]),
        ({f"{ZONE}/trip_point_0_type": "passive", f"{ZONE}/trip_point_0_temp": -274000}, []),
        ({f"{POLICY}/scaling_max_freq": 1200000}, ["CPU 4,5 may run at only 1200 of 2400 MHz"]),
        ({"class/thermal/cooling_device1/cur_state": 1}, ["the kernel slows cpufreq-cpu4 down to cool it"]),
        ({FLAGS: "50001"}, ["the voltage is too low", "the CPU has been throttled since the board started"]),
        ({FLAGS: "a"}, ["the CPU's frequency is capped", "the soft temperature limit is reached"]),
        ({FLAGS: "junk", "class/hwmon/hwmon1/in0_lcrit_alarm": 1}, ["the voltage is too low"]),
    ],
)
def test_a_hot_throttled_or_starved_board_is_warned_of(changes, warnings, tmp_path, monkeypatch):
    for name, content in (SOUND_BOARD | changes).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(health, "SYS", tmp_path)
    section = health.board_health()
    assert [warning.partition(";")[0] for warning in section["warnings"]] == warnings
    assert [zone["name"] for zone in section["zones"]] == ["cpu-thermal"]


def test_the_report_lists_the_cameras_and_the_board(tmp_path, monkeypatch):
    (tmp_path / "picamera2.py").write_text(
        "class Picamera2:\n    def global_camera_info(): return [{'Model': 'imx708', 'Id': 'i2c'}]"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    printed = subprocess.run([*SIGHTD, "doctor"], capture_output=True, text=True, check=True).stdout
    assert "\nCameras\n  picamera2:0: imx708\n" in printed
    assert "\nBoard\n  " in printed


def respond(handler):
    def pictures():
        for label in itertools.islice(itertools.cycle(["red", "blue"]), 1000):
            time.sleep(0.05)
            yield jpeg(scene(label))

    if "missing" in handler.path:
        handler.send_error(404)
    else:
        stream_mjpeg(handler, pictures())


def test_a_probe_gives_size_format_and_rate_or_the_reason_and_never_a_password(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(probe, "_WATCH_SECONDS", 0.5)
    with http_server(respond) as url:
        cameras = {"door": {"source": url.replace("//", "//admin:hunter2@")}}
        (tmp_path / "sightd.yaml").write_text(json.dumps({"cameras": cameras}))
        assert main(["doctor", "--json", str(tmp_path / "sightd.yaml")]) == 0
        assert main(["doctor", f"{url}/missing/hunter2"]) == 1
    printed = capfd.readouterr()
    door, title, failure = printed.out.splitlines()
    assert json.loads(door).items() >= {"camera": "door", "width": 256, "height": 128, "format": "yuv420p"}.items()
    assert json.loads(door)["fps"] > 0
    assert title.endswith(" (mjpeg)")
    assert failure.startswith("  FAILED: ")
    assert "path" in failure
    assert "hunter2" not in printed.out + printed.err


def test_a_probe_of_a_picture_has_no_rate(tmp_path, capfd):
    (tmp_path / "one.jpg").write_bytes(jpeg(scene()))
    assert main(["doctor", str(tmp_path / "one.jpg")]) == 0
    assert capfd.readouterr() == (f"{tmp_path}/one.jpg (folder)\n  256x128 rgb24\n", "")


@pytest.mark.parametrize("rest", ["admin:hunter2@{}/a.yaml", "admin:hun/ter2@{}", "{}/video?user=a&pwd=hunter2"])
def test_a_login_is_refused_as_an_argument(rest, capfd):
    requests = []
    with http_server(requests.append) as url:
        assert main(["doctor", "http://" + rest.format(url.split("/")[2])]) == 1
    printed = capfd.readouterr()
    assert "sightd doctor FILE.yaml" in printed.err
    assert "ter2" not in printed.out + printed.err
    assert not requests


@pytest.mark.parametrize("problem", [None, "the disk is full"])
def test_a_running_daemons_failing_output_fails_the_doctor(problem, monkeypatch, capsys):
    outputs = {"history": {"queued": 1200, "lost": 3, "problem": problem}}
    monkeypatch.setattr(sections, "running_daemons", lambda: [{"config": "/door.yaml", "outputs": outputs}])
    monkeypatch.setattr(sections, "examine", lambda show: show(sections.daemon_health()))
    assert main(["doctor"]) == bool(problem)
    failure = [f'    FAILED: the output "history" fails: {problem}'] if problem else []
    assert capsys.readouterr().out.splitlines() == [
        "Daemons",
        "  /door.yaml",
        "    history: 1,200 waiting, 3 lost",
        *failure,
    ]
