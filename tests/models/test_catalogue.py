import hashlib
from dataclasses import replace

import pytest

import sightd
from sightd.core.errors import DownloadError
from sightd.graph.files import load_graph
from sightd.imaging.pictures import read_picture
from sightd.models.catalogue import cache
from sightd.models.catalogue.entries import CATALOGUE, RemoteFile, is_copy_of
from tests.support.engine.darknet import CFG, write_darknet_weights
from tests.support.needs import shared
from tests.support.servers import http_server, reply


class Mirrors:
    """One loopback server, where the first part of the path picks how it behaves."""

    def __init__(self, folder):
        (folder / "net.cfg").write_text(CFG)
        write_darknet_weights(folder / "net.cfg", folder / "net.weights")
        self.files = {name: (folder / name).read_bytes() for name in ("net.cfg", "net.weights")}
        self.requests = []
        self.url = None

    def respond(self, handler):
        _, manner, *_, name = handler.path.split("/")
        self.requests.append(handler.path)
        data = self.files[name]
        match manner:
            case "good":
                reply(handler, data)
            case "moved":
                reply(handler, b"", 302, {"Location": f"/good/{name}"})
            case "cut":
                reply(handler, data[:100], headers={"Content-Length": len(data)})
            case "long":
                reply(handler, data * 2)
            case "wrong":
                reply(handler, data[::-1])
            case _:
                reply(handler, b"", 404)

    def entry(self, *manners, converted=False):
        graph, weights = (
            RemoteFile(
                name,
                len(data),
                hashlib.sha256(data).hexdigest(),
                tuple(f"{self.url}/{manner}/{name}" for manner in manners),
            )
            for name, data in self.files.items()
        )
        template = CATALOGUE["yolov3"]
        return replace(
            template, card=replace(template.card, name="net"), graph=graph, weights=weights, converted=converted
        )


@pytest.fixture
def mirrors(tmp_path, monkeypatch):
    monkeypatch.delenv("SIGHTD_MODEL_MIRROR")
    mirrors = Mirrors(tmp_path)
    with http_server(mirrors.respond) as mirrors.url:
        yield mirrors


def cached():
    return sorted(path.name for path in cache.cache_folder().rglob("*") if path.is_file())


def test_bad_mirrors_are_passed_over_and_the_result_is_cached(mirrors):
    entry = mirrors.entry("gone", "cut", "long", "wrong", "moved")
    files = cache.obtain(entry)
    assert [path.read_bytes() for path in files] == list(mirrors.files.values())
    assert cached() == ["net.cfg", "net.weights"]
    mirrors.requests.clear()
    assert cache.obtain(entry) == files
    assert not mirrors.requests


def test_when_all_fail_each_reason_and_the_place_are_given_and_nothing_is_left(mirrors):
    with pytest.raises(
        DownloadError, match=r"(?s)404.*sent 100 bytes.*more than.*another one.*put it at .*net/net\.cfg"
    ):
        cache.obtain(mirrors.entry("gone", "cut", "long", "wrong"))
    assert cached() == []


def test_a_damaged_cache_is_fetched_again(mirrors):
    weights = cache.obtain(mirrors.entry("good")).weights
    weights.write_bytes(weights.read_bytes()[::-1])
    assert cache.obtain(mirrors.entry("good")).weights.read_bytes() == mirrors.files["net.weights"]


def test_the_users_own_mirror_replaces_the_others(mirrors, monkeypatch):
    monkeypatch.setenv("SIGHTD_MODEL_MIRROR", f"{mirrors.url}/good/")
    cache.obtain(mirrors.entry("gone"))
    assert mirrors.requests == ["/good/net/net.cfg", "/good/net/net.weights"]


def test_a_converted_model_keeps_only_its_pair(mirrors):
    entry = mirrors.entry("good", converted=True)
    pair = cache.obtain(entry)
    assert cached() == ["SHA256SUMS", "net.bin", "net.cfg", "net.param"]
    assert load_graph(*pair).yolo.classes == 2
    assert cache.local_files(entry) == cache.obtain(entry) == pair
    assert len(mirrors.requests) == 2

    whole = pair.weights.read_bytes()
    pair.weights.write_bytes(whole[:-1] + b"x")
    assert cache.obtain(entry).weights.read_bytes() == whole


def test_pull_does_not_pass_files_that_cannot_load(mirrors, tmp_path, monkeypatch):
    (tmp_path / "net").mkdir()
    (tmp_path / "net/net.cfg").write_text("<html></html>")
    monkeypatch.setenv("SIGHTD_MODEL_PATH", str(tmp_path))
    with pytest.raises(sightd.SightdError, match="web page"):
        cache.pull(mirrors.entry("good"))


def test_the_model_path_comes_first_and_is_never_written(mirrors, tmp_path, monkeypatch, caplog):
    own = tmp_path / "own/net"
    own.mkdir(parents=True)
    monkeypatch.setenv("SIGHTD_MODEL_PATH", f"{tmp_path}/nothing::{own.parent}")
    (own / "net.cfg").write_text(CFG.replace("\n", "\r\n"))
    (own / "net.weights").write_bytes(mirrors.files["net.weights"][:-4] + bytes(4))
    entry = mirrors.entry("good", converted=True)
    assert cache.obtain(entry) == (own / "net.cfg", own / "net.weights")
    assert "net.weights is not the published file" in caplog.text
    assert cache.obtain(entry, always_convert=True).weights == cache.cache_folder() / "net/net.bin"
    assert (len(list(own.iterdir())), mirrors.requests) == (2, [])

    (own / "net.weights").write_text("version https://git-lfs.github.com/spec/v1\nsize 9\n")
    with pytest.raises(sightd.SightdError, match="Git LFS pointer"):
        cache.obtain(mirrors.entry("good"))


def test_the_verified_pins_are_those_of_the_real_files(shared_models):
    for name, entry in CATALOGUE.items():
        paths = {remote: shared_models / name / remote.name for remote in entry.files}
        assert all(is_copy_of(path, remote) for remote, path in paths.items() if path.exists()), name
        assert all(path.exists() for path in paths.values()) == entry.verified, name


def test_a_model_of_one_onnx_file_is_fetched_once_and_runs(mirrors, monkeypatch, tmp_path, caplog):
    """YOLOX-Nano stands in for YOLOX-Tiny, which has the same input and output."""
    mirrors.files["yolox_tiny.onnx"] = data = shared("onnx/yolox-nano.onnx").read_bytes()
    monkeypatch.setenv("SIGHTD_MODEL_MIRROR", f"{mirrors.url}/good")
    published = CATALOGUE["yolox-tiny"]
    file = replace(published.graph, length=len(data), sha256=hashlib.sha256(data).hexdigest())
    monkeypatch.setitem(CATALOGUE, "yolox-tiny", replace(published, graph=file, weights=file))
    assert sightd.Detector("yolox-tiny").detect(read_picture(shared("samples/camera.png")))[0].label == "person"
    assert (mirrors.requests, cached()) == (["/good/yolox-tiny/yolox_tiny.onnx"], ["yolox_tiny.onnx"])

    monkeypatch.setenv("SIGHTD_MODEL_PATH", str(cache.cache_folder().rename(tmp_path / "own")))
    assert cache.obtain(published).weights == tmp_path / "own/yolox-tiny/yolox_tiny.onnx"
    assert caplog.text.count("is not the published file") == 1
