from urllib.parse import quote

from prometheus_client.parser import text_string_to_metric_families

from sightd.core.histogram import Histogram
from sightd.plugins.context import OutputStats
from tests.support.events import EventScript, publish
from tests.support.outputs.runtime import plugin
from tests.support.outputs.web import ODD_NAME, camera_stats, in_loop, serving
from tests.support.servers import free_port


@in_loop
async def test_health_follows_the_cameras_and_the_engine():
    async def statuses():
        return [
            (await site.get(f"/healthz{query}")).status for query in ("", "?camera=door", f"?camera={quote(ODD_NAME)}")
        ]

    async with serving() as site:
        assert await statuses() == [200, 200, 200]
        site.daemon.cameras["door"] = camera_stats(problem="no result for 9 s")
        assert await statuses() == [503, 503, 200]
        reasons = {"healthy": False, "engine": None, "cameras": {"door": "no result for 9 s", ODD_NAME: None}}
        assert (await site.get("/healthz")).json() == reasons | {"outputs": {"web": None}, "state": None}
        site.daemon.engine_problem = "no answer for 5 s"
        assert await statuses() == [503, 503, 503]
        unknown = await site.get("/healthz?camera=dor")
        assert (unknown.status, 'did you mean "door"' in unknown.json()["error"]) == (404, True)


@in_loop
async def test_an_output_that_fails_and_a_state_that_is_not_saved_show_in_health_and_metrics():
    async with serving() as site:
        site.daemon.output_stats = lambda: {"history": OutputStats(0, 7, "the disk is full")}
        answer = await site.get("/healthz")
        assert (answer.status, answer.json()["outputs"]) == (503, {"history": "the disk is full"})
        assert (await site.get("/healthz?camera=door")).status == 200
        names = 'output_healthy{output="history"}', 'output_queued{output="history"}', "state_healthy"
        assert [await site.metric(f"sightd_{name}") for name in names] == [0, 7, 1]
        site.daemon.output_stats, site.daemon.state_problem = dict, "read-only"
        answer = await site.get("/healthz")
        assert (answer.status, answer.json()["state"], await site.metric("sightd_state_healthy")) == (
            503,
            "read-only",
            0,
        )


@in_loop
async def test_it_answers_while_the_model_loads():
    async with serving(is_loaded=False) as site:
        assert (await site.get("/healthz")).json()["engine"] == "the model is loading"
        statuses = [(await site.get(path)).status for path in ("/healthz", "/messages", "/", "/metrics")]
        assert statuses == [503, 503, 200, 200]


@in_loop
async def test_metrics_read_back_with_their_names_and_values():
    latency, script = Histogram(), EventScript(ODD_NAME)
    for seconds in (0.05, 0.07, 99):
        latency.add(seconds)
    async with serving() as site:
        site.daemon.cameras[ODD_NAME] = camera_stats(state="offline", dropped={"too_old": 4}, latency=latency)
        publish(site.outputs, script.arrive(0), script.leave(1), script.cross(2), script.cross(3))
        families = text_string_to_metric_families((await site.get("/metrics")).body.decode())
    samples = [sample for family in families for sample in family.samples]

    def values(name, **labels):
        return [row.value for row in samples if row.name == f"sightd_{name}" and labels.items() <= row.labels.items()]

    assert values("frames_dropped_total", camera=ODD_NAME, reason="too_old") == [4]
    assert values("camera_state", camera=ODD_NAME) == [0, 0, 1, 0]
    assert values("latency_seconds_bucket", camera=ODD_NAME) == [0, 0, 0, 1, 2, 2, 2, 2, 2, 2, 2, 3]
    assert values("latency_seconds_sum", camera=ODD_NAME) == [99.12]
    assert values("events_total", camera=ODD_NAME, kind="visit") == [1]
    assert values("events_total", line="gate", direction="left", label="person") == [2]
    assert (values("requests_total", outcome="answered"), values("output_lost_total", output="web")) == ([2], [0])


@in_loop
async def test_a_reload_keeps_the_recent_events_and_the_counts_and_each_output_has_its_row():
    script = EventScript()
    async with serving() as site:
        site.show(events=(events := script.cross(0)), frame=script.frame)
        await site.outputs.change_to([plugin("web", port=site.port, fps=3), plugin("web", port=free_port())])
        (kept,) = (await site.get("/events")).json()["events"]
        assert (kept["id"], kept["line"]) == (events[0]["id"], "gate")
        assert (await site.get(f"/page/events/{events[0]['id']}.jpg")).status == 200
        text = (await site.get("/metrics")).body.decode()
    assert 'kind="line",label="person",line="gate",zone=""} 1.0' in text
    assert 'lost_total{output="web"} 0.0\nsightd_output_lost_total{output="web-2"} 0.0' in text
