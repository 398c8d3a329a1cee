"""The webhook and the JSON-lines file behind the real daemon, and the file on a disk that is really full."""

import json
import os
import signal

import pytest

from tests.support.daemon import DEADLINE, running_daemon, wait_for, write_config
from tests.support.events import EventScript
from tests.support.needs import ROOT
from tests.support.outputs.disks import fill, small_disk
from tests.support.outputs.output_thread import serving
from tests.support.outputs.runtime import plugin
from tests.support.outputs.webhook_server import Receiver

pytestmark = pytest.mark.rig

CAMERAS = {"door": {"source": str(ROOT / "plugins/sources/samples/astronaut.jpg"), "loop": True, "fps": 20}}


def outputs(url, hook=(), file=()):
    webhook, jsonl = {"url": f"{url}/hunter2", **dict(hook)}, {"path": "seen.jsonl", **dict(file)}
    return {"socket": {"path": "s.sock"}, "webhook": webhook, "jsonl": jsonl}


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_both_get_what_the_socket_gets_once_through_an_outage_reloads_and_a_stop(tmp_path):
    types = {"types": ["event", "camera", "detections"]}
    with (
        Receiver() as server,
        running_daemon(tmp_path, None, CAMERAS, outputs=outputs(server.url, file=types)) as daemon,
    ):
        heard = [daemon.expect("event", phase="start", label="person")]
        wait_for(lambda: "Connection refused" in daemon.log)
        for number in (1, 2, 3):
            changed = outputs(server.url, {"timeout": 20 + number}, types | {"old_files": number})
            # The visit goes on. The last zone's event ends, and the new one's starts.
            zones = {f"zone{number}": [[0, 0], [1, 0], [1, 1], [0, 1]]}
            write_config(tmp_path, None, {"door": CAMERAS["door"] | {"zones": zones}}, outputs=changed)
            assert "reloaded" in daemon.reload()
            heard += [daemon.expect("event", label="person") for _ in range(min(number, 2))]
        server.come_up()
        wait_for(lambda: heard[-1] in server.events())
        daemon.process.send_signal(signal.SIGTERM)
        heard += [daemon.expect("event", reason="stopped", label="person") for _ in ("zone", "visit")]
        assert daemon.process.wait(DEADLINE) == 0
    lines = read(tmp_path / "seen.jsonl")
    assert [line for line in lines if line["type"] == "event"] == server.events()
    assert [event for event in server.events() if event["label"] == "person"] == heard
    numbers = [line["seq"] for line in lines if "seq" in line]
    assert numbers == list(range(1, len(numbers) + 1))
    assert "hunter2" not in daemon.log


def test_a_server_that_hangs_and_a_pipe_with_no_reader_stop_neither_detection_nor_the_exit(tmp_path):
    os.mkfifo(tmp_path / "seen.jsonl")
    with Receiver() as server:
        server.come_up().usual = server.stall
        with running_daemon(tmp_path, None, CAMERAS, outputs=outputs(server.url, {"timeout": 120})) as daemon:
            posted = server.events(1)[0]
            wait_for(lambda: "nobody reads" in daemon.log)
            wait_for(lambda: daemon.expect("detections")["frame"] > posted["frame"] + 10)
            daemon.process.send_signal(signal.SIGTERM)
            assert daemon.process.wait(DEADLINE) == 0
    assert '"webhook" leaves' in daemon.log
    assert '"jsonl" could not deliver' in daemon.log
    assert "Traceback" not in daemon.log


@pytest.mark.parametrize("at_start", [False, True])
def test_a_full_disk_leaves_no_torn_line_and_loses_nothing(tmp_path, caplog, at_start):
    script = EventScript()
    events = [event for at in range(100) for event in script.cross(at)]
    with small_disk(tmp_path / "disk", 100) as disk:
        path, filler = disk / "logs/seen.jsonl", at_start and fill(disk)
        with serving(plugin("jsonl", path=path)) as output:
            output.publish(events[:1])
            if not at_start:
                wait_for(path.read_bytes)
                filler = fill(disk)
            output.publish(events[1:])
            wait_for(lambda: "No space left" in caplog.text)
            assert at_start or not path.read_bytes().endswith(b"\n")
            filler.unlink()
        assert (read(path), output.lost) == (events, 0)
