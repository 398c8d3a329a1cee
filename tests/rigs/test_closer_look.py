"""A slow or interrupted closer look, in the real supervisor with real workers."""

import asyncio
import itertools

import pytest

from sightd.core.records import DetectionResult
from sightd.daemon.cameras import detection, process
from sightd.daemon.cameras.messages import Declined
from sightd.daemon.inference import client
from sightd.plugins.registry import SOURCES
from tests.support.supervisor import SOURCE, LocalDaemon, write_plugins
from tests.support.toy import write_toy_model

pytestmark = pytest.mark.rig

MAX_AGE = 1.5
TWO_VISITORS = """
for tick in ticks(0.1):
    rgb = np.full((128, 256, 3), tick % 2, np.uint8)
    rgb[64:96, :64, 0] = 255
    rgb[:32, 192:, 0] = 255 * (FOLDER / "second").exists()
    yield frame_from_rgb(rgb)
"""


@pytest.fixture
def daemon(tmp_path, monkeypatch):
    model = write_toy_model(tmp_path)
    (tmp_path / "toy.names").write_text("person\ncar\ndog\n")
    write_plugins(tmp_path, TWO_VISITORS)
    monkeypatch.syspath_prepend(tmp_path)
    vars(SOURCES).pop("_entries", None)
    yield LocalDaemon(tmp_path, model, {"door": SOURCE | {"max_age": MAX_AGE}}, closer_look=str(model))
    vars(SOURCES).pop("_entries", None)


def test_a_stuck_look_holds_back_no_alert_and_one_that_is_known_to_be_slow_is_awaited(daemon, tmp_path, monkeypatch):
    run_job, answer, detect_in_crop = client.InferenceClient._run_job, client._answer, detection._detect_in_crop
    running, looks = [], []

    def alerts():
        return daemon.of("event", phase="start")

    async def note_job(self, worker, job, compiled):
        running[:] = [job]
        await run_job(self, worker, job, compiled)

    async def answer_slowly(*arguments):
        if running and running.pop().is_closer_look:
            await asyncio.sleep(MAX_AGE + 0.3)
            while not alerts():
                await asyncio.sleep(0.01)
        return await answer(*arguments)

    async def note_look(*arguments):
        looks.append(await detect_in_crop(*arguments))
        return looks[-1]

    monkeypatch.setattr(client.InferenceClient, "_run_job", note_job)
    monkeypatch.setattr(client, "_answer", answer_slowly)
    monkeypatch.setattr(detection, "_detect_in_crop", note_look)
    daemon.run(alerts, lambda: not (tmp_path / "second").touch(), lambda: len(alerts()) == 2)
    assert [look is Declined.TOO_LATE for look in looks[:2]] == [True, False]
    assert all(before < after for before, after in itertools.pairwise(daemon.frames))
    assert (daemon.states[0], len(daemon.pids)) == ("online", 1)
    assert not daemon.of("event", phase="end", reason="gone")


@pytest.mark.parametrize("is_queued", [False, True])
def test_a_look_that_a_reload_interrupts_is_made_again_before_the_alert(daemon, monkeypatch, is_queued):
    looks = []

    async def reload_at_the_first_look(camera, ask, slot):
        if ask.purpose != "closer look":
            return await detection.detect(camera, ask, slot)
        if not looks and is_queued:
            asyncio.get_running_loop().call_soon(camera.reconfigure, camera.config, camera.card)
        elif not looks:
            camera.reconfigure(camera.config, camera.card)
        looks.append(await detection.detect(camera, ask, slot))
        return looks[-1]

    monkeypatch.setattr(process, "detect", reload_at_the_first_look)
    daemon.run(lambda: daemon.of("event", phase="start"))
    assert list(map(type, looks)) == [Declined, DetectionResult]
