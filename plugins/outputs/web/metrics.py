"""The daemon's statistics in Prometheus's text format."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from sightd.core.histogram import BOUNDS, Histogram
from sightd.core.messages import CameraState, Message
from sightd.plugins.context import Stats

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
EVENT_LABELS = ("camera", "kind", "zone", "line", "direction", "label")
_INFO_LABELS = ("version", "model", "backend")
Labels = tuple[str, ...]
Key = TypeVar("Key", bound=Labels)


@dataclass(frozen=True, eq=False)
class Metrics(Collector):
    stats: Stats
    hello: Message | None
    events: Mapping[Labels, int]
    viewers: int
    pictures: int

    def collect(self) -> Iterator[Metric]:
        stats, hello, cameras = self.stats, self.hello, self.stats.cameras.items()
        info = {tuple(hello[key] for key in _INFO_LABELS): 1} if hello else {}
        yield _family("info", "The version, and the first model in use and its backend.", _INFO_LABELS, info)
        yield _family("engine_healthy", "1 while the engine answers.", (), {(): stats.engine_problem is None})
        yield _family("engine_restarts_total", "Inference workers replaced.", (), {(): stats.engine_restarts})
        yield _family("overloaded", "1 while the board cannot keep up.", (), {(): stats.overloaded})
        yield _family("events_total", "Events, under the label that they began with.", EVENT_LABELS, self.events)
        requests = {(outcome,): count for outcome, count in stats.requests.items()}
        yield _family("requests_total", "Other programs' pictures.", ("outcome",), requests)
        yield _histogram("request_seconds", "A request's wait and inference.", (), {(): stats.request_latency})
        lost = {(name,): output.lost for name, output in stats.outputs.items()}
        yield _family("output_lost_total", "Messages that an output could not deliver.", ("output",), lost)
        queued = {(name,): output.queued for name, output in stats.outputs.items()}
        yield _family("output_queued", "Items that wait for an output.", ("output",), queued)
        working = {(name,): output.problem is None for name, output in stats.outputs.items()}
        yield _family("output_healthy", "0 while an output fails.", ("output",), working)
        yield _family("state_healthy", "0 while the state cannot be saved.", (), {(): stats.state_problem is None})
        yield _family("web_viewers", "Pages that are being looked at.", (), {(): self.viewers})
        yield _family("web_pictures_total", "Live pictures encoded.", (), {(): self.pictures})

        for metric, meaning, field in (
            ("frames_analysed_total", "Frames that gave a result.", "analysed"),
            ("frames_skipped_total", "Analysed frames that the motion gate spared the detector.", "skipped"),
            ("crops_total", "Second looks at a part of a frame.", "crops"),
            ("camera_restarts_total", "Camera workers replaced, and streams reopened.", "restarts"),
            ("camera_detecting", "0 while detection is switched off.", "detecting"),
        ):
            yield _family(metric, meaning, ("camera",), {(name,): getattr(camera, field) for name, camera in cameras})
        dropped = {(name, reason): count for name, camera in cameras for reason, count in camera.dropped.items()}
        yield _family("frames_dropped_total", "Frames that were due but gave no result.", ("camera", "reason"), dropped)
        states = {(name, state): camera.state == state for name, camera in cameras for state in get_args(CameraState)}
        yield _family("camera_state", "1 for the state that a camera is in.", ("camera", "state"), states)
        healthy = {(name,): camera.problem is None for name, camera in cameras}
        yield _family("camera_healthy", "0 while a camera should give results and does not.", ("camera",), healthy)
        for field, meaning in (("latency", "From capture to publication."), ("inference", "The engine's time.")):
            histograms = {(name,): getattr(camera, field) for name, camera in cameras}
            yield _histogram(f"{field}_seconds", meaning, ("camera",), histograms)


def _family(name: str, meaning: str, labels: Labels, values: Mapping[Key, float]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"sightd_{name}", meaning, labels=labels)
    for key, value in values.items():
        # A model may be named after a file whose name is not UTF-8.
        family.add_metric([label.encode(errors="replace").decode() for label in key], float(value))
    return family


def _histogram(name: str, meaning: str, labels: Labels, values: Mapping[Key, Histogram]) -> Metric:
    family = HistogramMetricFamily(f"sightd_{name}", meaning, labels=labels)
    for key, histogram in values.items():
        buckets = zip((*map(str, BOUNDS), "+Inf"), itertools.accumulate(histogram.counts), strict=True)
        family.add_metric([label.encode(errors="replace").decode() for label in key], list(buckets), histogram.seconds)
    return family
