"""The real daemon as a detector for other recorders."""

import contextlib
import os
import signal

import numpy as np
import pytest
import zmq

from sightd.imaging.pictures import read_picture
from tests.support import needs
from tests.support.daemon import DEADLINE, running_daemon, wait_for, write_config
from tests.support.outputs.recorders import (
    DOG,
    TOY_RENAMES,
    call,
    encoded,
    exchange,
    form,
    handshake,
    refusal_in,
    rows_in,
    tensor_parts,
    zmq_caller,
)
from tests.support.servers import free_port
from tests.support.toy import cell_box, scene, seen, write_video

pytestmark = pytest.mark.rig

PARTS = tensor_parts(scene()[None])


def outputs(**shared):
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    return {
        "socket": {"path": "s.sock"},
        "frigate": {"endpoint": endpoint, **shared},
        "deepstack": {"port": free_port(), **shared},
    }


@contextlib.contextmanager
def serving(folder, model, cameras, named, **settings):
    """Frigate is there first, and has its handshake answered before the daemon is ready or soon after."""
    with (
        zmq_caller(named["frigate"]["endpoint"]) as caller,
        running_daemon(folder, model, cameras, outputs=named, **settings) as daemon,
    ):
        assert handshake(caller) == {"model_available": True, "model_loaded": True}
        daemon.expect("hello")
        yield daemon, caller
        assert "Traceback" not in daemon.log


def class_ids(caller, parts=PARTS):
    return rows_in(exchange(caller, parts))[:, 0].tolist()


def test_with_no_camera_a_cat_stays_a_cat(tmp_path, shared_models):
    client = pytest.importorskip("deepstack.core")
    named, path = outputs(), needs.shared("samples/chelsea.png")
    named["deepstack"]["api_key"] = "sesame"
    with serving(tmp_path, "yolox-nano", {}, named) as (daemon, caller):
        rgb = read_picture(path)
        class_id, score, top, left, bottom, right = rows_in(exchange(caller, tensor_parts(rgb[None])))[0]
        assert class_id == 16
        height, width, _ = rgb.shape
        for custom_model in ("", "ipcam-general"):
            deepstack = client.DeepstackObject(
                "127.0.0.1", named["deepstack"]["port"], "sesame", DEADLINE, 0.1, custom_model
            )
            best = deepstack.detect(path.read_bytes())[0]
            assert (best["label"], best["confidence"]) == ("cat", pytest.approx(score, abs=1e-3))
            box = [best[edge] for edge in ("x_min", "y_min", "x_max", "y_max")]
            assert box == pytest.approx([left * width, top * height, right * width, bottom * height], abs=0.51)
        with pytest.raises(client.DeepstackException, match="401"):
            client.DeepstackObject("127.0.0.1", named["deepstack"]["port"], "guess").detect(path.read_bytes())
        for shape in ((1, 1), (1, 30_000), (30_000, 1)):
            assert class_ids(caller, tensor_parts(np.zeros((1, *shape, 3), np.uint8))) == []
        daemon.process.terminate()
        assert daemon.process.wait(DEADLINE) == 0
        assert "sesame" not in daemon.log


def test_a_camera_goes_on_through_a_flood_and_neither_gets_the_others_results(tmp_path, toy_model):
    video = write_video(tmp_path / "green.mp4", [scene("green", 3, 0)] * 25)
    named, cameras = outputs(rename=TOY_RENAMES), {"door": {"source": video, "loop": True}}
    with (
        serving(tmp_path, toy_model, cameras, named) as (daemon, caller),
        zmq_caller(named["frigate"]["endpoint"], zmq.DEALER) as flood,
    ):
        for _ in range(10):
            for _ in range(40):
                flood.send_multipart(PARTS)
            assert seen(daemon.expect("detections")) == [("green", cell_box(3, 0))]
            replies = [flood.recv_multipart() for _ in range(40)]
            assert all("busy" in refusal_in(reply) for reply in replies if len(reply) == 2)
            assert {rows_in(reply)[0, 0] for reply in replies if len(reply) == 1} == {DOG}
        assert class_ids(caller) == [DOG]


def test_a_reload_changes_the_label_map_and_the_model(tmp_path, toy_model):
    (labelmap := tmp_path / "map.txt").write_text("3 red\n")
    named = outputs(labelmap=labelmap)

    def through_both(parts, image):
        with zmq_caller(named["frigate"]["endpoint"]) as caller:
            _, content = call(named["deepstack"]["port"], *form(image=image))
            return class_ids(caller, parts), [found["label"] for found in content["predictions"]]

    with serving(tmp_path, toy_model, {}, named) as (daemon, _):
        assert through_both(PARTS, encoded(scene())) == ([3], ["red"])
        labelmap.write_text("5 red\n9 person\n")
        assert "reloaded" in daemon.reload()
        assert through_both(PARTS, encoded(scene())) == ([5], ["red"])
        labelmap.write_text("5 red\nperson\n")
        assert "map.txt:2" in daemon.reload()
        labelmap.write_text("5 red\n9 person\n")
        write_config(tmp_path, "starter", {}, outputs=named)
        assert "reloaded: starter" in daemon.reload()
        astronaut = read_picture(needs.ROOT / "plugins/sources/samples/astronaut.jpg")
        ids, labels = through_both(tensor_parts(astronaut[None]), encoded(astronaut))
        assert (set(ids), set(labels)) == ({9}, {"person"})


def test_callers_are_refused_while_the_worker_stalls_or_is_replaced(tmp_path, toy_model):
    named = outputs(rename=TOY_RENAMES, max_wait=0.2)
    with (
        serving(tmp_path, toy_model, {}, named) as (daemon, caller),
        zmq_caller(named["frigate"]["endpoint"], zmq.DEALER) as two,
    ):
        wait_for(lambda: len(exchange(caller, PARTS)) == 1)
        (worker,) = daemon.workers("inference")
        os.kill(worker, signal.SIGSTOP)
        try:
            two.send_multipart(PARTS)
            two.send_multipart(PARTS)
            assert "busy" in refusal_in(two.recv_multipart())
            assert call(named["deepstack"]["port"], *form(image=encoded(scene())))[0] == 503
        finally:
            os.kill(worker, signal.SIGKILL)
        assert "detector" in refusal_in(two.recv_multipart())
        assert handshake(caller)["model_loaded"]
        wait_for(lambda: len(exchange(caller, PARTS)) == 1)
        assert class_ids(caller) == [DOG]
        assert daemon.workers("inference") != [worker]
