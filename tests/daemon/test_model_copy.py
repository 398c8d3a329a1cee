"""A running daemon keeps the model that it loaded, whatever happens to its files."""

import os
import shutil
import signal
from types import SimpleNamespace

import pytest
from PIL import Image

from sightd.core.errors import ModelError, SightdError
from sightd.core.files import noting_model_files, read_text
from sightd.daemon.inference.messages import FileStamp
from sightd.daemon.inference.model_copy import ModelCopy, copies_folder, remove_unused_copies
from sightd.models.cards.resolve import resolve_card
from tests.support.daemon import DEADLINE, running_daemon, wait_for
from tests.support.toy import cell_box, scene, seen

CAMERAS = {"door": {"source": "red.png", "loop": True, "fps": 20, "pipeline": "off"}}


@pytest.fixture
def card(toy_model):
    return resolve_card(toy_model)


@pytest.fixture
def folder(tmp_path_factory):
    """Short enough for a socket's path."""
    Image.fromarray(scene()).save((folder := tmp_path_factory.mktemp("m")) / "red.png")
    return folder


def copy_of(card, *more):
    return ModelCopy(card, card.files, tuple(map(FileStamp.of, (*card.files, *more))))


def test_a_file_that_the_graph_names_is_kept_in_its_place_beside_it(card, tmp_path):
    (data := card.files.graph.parent / "parts/data").parent.mkdir()
    data.write_text("loaded")
    (tmp_path / "other").touch()
    with noting_model_files((noted := []).append):
        read_text(data, 100, ModelError)
        read_text(tmp_path / "other", 100, SightdError)
    assert noted == [data]
    copy = copy_of(card, *noted)
    assert copy.changed_file() is None
    data.write_text("overwritten")
    assert copy.changed_file() == data
    shutil.rmtree(card.files.graph.parent)
    assert (copy.card_to_load().files.graph.parent / "parts/data").read_text() == "loaded"


def test_a_version_is_written_once_and_is_removed_when_nobody_uses_it(card):
    kept = copy_of(card).card_to_load().files.weights
    written, first = FileStamp.of(kept), copy_of(card)
    card.files.weights.write_bytes(b"newer")
    second = copy_of(card)
    remove_unused_copies()
    assert FileStamp.of(kept) == written
    del first
    remove_unused_copies()
    assert not kept.exists()
    assert second.card_to_load().files.weights.read_bytes() == b"newer"


@pytest.mark.parametrize("trouble", ["full", "unwritable"])
def test_with_no_copy_only_unchanged_files_are_loaded_again(card, monkeypatch, caplog, trouble):
    if trouble == "full":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    else:
        monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null/cache")
    copy = copy_of(card)
    assert (copy.card_to_load(), "cannot keep a copy of toy" in caplog.text) == (card, True)
    card.files.weights.write_bytes(b"newer")
    with pytest.raises(SightdError, match=r"toy\.bin has changed since it was loaded"):
        copy.card_to_load()


def test_a_file_that_changed_while_it_loaded_is_not_kept(card):
    stamps = tuple(map(FileStamp.of, card.files))
    card.files.weights.write_bytes(b"newer")
    with pytest.raises(SightdError, match="there is no copy"):
        ModelCopy(card, card.files, stamps).card_to_load()


def next_result(daemon):
    """Of a frame that is yet to come, since one that is being analysed may have met the old engine."""
    now = daemon.hello()["time"]
    return next(message for message in daemon.messages() if message["type"] == "detections" and message["time"] > now)


def kill_engine(daemon):
    (engine,) = daemon.workers("inference")
    os.kill(engine, signal.SIGKILL)
    wait_for(lambda: set(daemon.workers("inference")) - {engine} or daemon.process.poll() is not None)


@pytest.mark.rig
def test_a_new_worker_runs_the_loaded_weights_until_a_reload_succeeds(folder, toy_model):
    weights = toy_model.with_suffix(".bin")
    zeros = bytes(weights.stat().st_size)
    with running_daemon(folder, toy_model, CAMERAS) as daemon:
        daemon.expect("detections")
        for content in (zeros, zeros[:100]):
            weights.write_bytes(content)
            kill_engine(daemon)
            assert seen(next_result(daemon)) == [("red", cell_box())]
        assert "toy.bin has changed; toy runs as it was loaded until a reload" in daemon.log
        assert "toy.bin ends after 100 bytes" in daemon.reload()
        weights.write_bytes(zeros)
        assert "reloaded" in daemon.reload()
        assert seen(next_result(daemon)) == []

        # With the copy gone too, it fails in the way that systemd restarts.
        wait_for(lambda: len(daemon.workers("inference")) == 1)
        shutil.rmtree(copies_folder())
        weights.unlink()
        os.kill(*daemon.workers("inference"), signal.SIGKILL)
        assert daemon.process.wait(DEADLINE) == 1


@pytest.mark.rig
def test_a_new_size_is_compiled_from_the_loaded_weights(folder, toy_model):
    with running_daemon(folder, toy_model, CAMERAS, size="fit", backend="native") as daemon:
        daemon.expect("detections")
        toy_model.with_suffix(".bin").write_bytes(b"")
        (upright := Image.new("RGB", (64, 128))).paste("blue", (0, 0, 32, 32))
        upright.save(folder / "new.png")
        (folder / "new.png").replace(folder / "red.png")
        assert seen(daemon.expect("detections", width=64)) == [("blue", [0, 0, 32, 32])]
