"""Which model `init` writes. The ratings here are the tests' own, so that new measurements change nothing."""

from dataclasses import replace

import pytest

from sightd.models.catalogue import recommend
from sightd.models.catalogue.cache import local_files
from sightd.models.catalogue.entries import CATALOGUE
from sightd.models.catalogue.ratings import Rating
from sightd.models.catalogue.recommend import time_starter
from sightd.plugins.sources.discovery import FoundCamera
from tests.support.needs import shared
from tests.support.servers import http_server, reply

NANODET = "nanodet-plus-m-416"


@pytest.fixture(autouse=True)
def rate(monkeypatch):
    """Returns a function that changes a model's rating."""
    ratings = [
        Rating("yolov3", 66, "MIT"),
        Rating("yolox-nano", 2, "Apache-2.0", person_ap=0.65, vehicle_ap=0.5),
        Rating(NANODET, 2, "Apache-2.0 AND BSD-3-Clause", person_ap=0.64, vehicle_ap=0.54),
        Rating("starter", 1, "Apache-2.0", person_ap=0.55, vehicle_ap=0.45),
        Rating("fastestdet", 0.4, "BSD-3-Clause", person_ap=0.4, vehicle_ap=0.45),
    ]
    monkeypatch.setattr(recommend, "RATINGS", ratings)

    def change(model, **changes):
        ratings[:] = (replace(rating, **changes) if rating.model == model else rating for rating in ratings)

    return change


@pytest.fixture
def mirror(monkeypatch):
    """Serves the real models on loopback, and holds the paths that were asked for."""
    folder, asked = shared("models"), []

    def serve(handler):
        asked.append(handler.path)
        reply(handler, (folder / handler.path.lstrip("/")).read_bytes())

    with http_server(serve) as url:
        monkeypatch.setenv("SIGHTD_MODEL_MIRROR", url)
        yield asked


def best(init, *flags):
    return init("--force", "--offline", "--json", *flags).result["best_model"]


def test_the_best_model_is_downloaded_unless_offline(init, mirror, monkeypatch):
    done = init("--offline")
    assert (done.load().engine.model, mirror) == ("starter", [])
    assert f"{NANODET} would suit this board better, but --offline forbids its download" in done.output

    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    done = init("--force")
    assert (done.load().engine.model, f"{NANODET}.bin: 100%" in done.errors) == (NANODET, True)
    assert local_files(CATALOGUE[NANODET])
    assert init("--force", "--offline").load().engine.model == NANODET
    assert len(mirror) == 2


def test_after_a_failed_download_the_starter_stands_in_with_a_word(init, monkeypatch):
    with http_server(lambda handler: reply(handler, b"", 503)) as url:
        monkeypatch.setenv("SIGHTD_MODEL_MIRROR", url)
        done = init()
    assert done.load().engine.model == "starter"
    assert "its download failed, so starter stands in" in done.output
    assert "503" in done.output


def test_wrong_visits_outrank_accuracy(init, rate):
    assert best(init) == NANODET
    rate("yolox-nano", wrong_visits=9)
    assert best(init) == "yolox-nano"
    rate("starter", wrong_visits=0)
    assert best(init) == "starter"


@pytest.mark.parametrize("licence", ["AGPL-3.0", "Apache-2.0 AND GPL-3.0", "CC-BY-NC-4.0"])
def test_only_a_permissive_model_is_downloaded(init, rate, mirror, licence):
    rate(NANODET, licence=licence, wrong_visits=0)
    assert init().load().engine.model == "yolox-nano"
    assert not [path for path in mirror if NANODET in path]


def test_the_cameras_share_the_engine(init, plugged_in, tried, starter_times):
    starter_times[:] = [60]
    for model in (NANODET, "starter", "fastestdet"):
        plugged_in.append(FoundCamera(f"/dev/video{len(plugged_in)}", "Webcam"))
        assert best(init) == model
    assert "starter should keep only 11.7 frames a second" in init("--force", "--offline").output


@pytest.mark.parametrize("times", [[900, 20], [20, 900], [900, 700, 800, 20]])
def test_a_burst_of_other_work_does_not_mislead(init, starter_times, times):
    starter_times[:] = times
    assert best(init) == NANODET


def test_the_starter_can_be_timed():
    milliseconds, backend = time_starter()
    assert milliseconds > 0
    assert backend != "auto"
