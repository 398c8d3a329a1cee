"""A camera's counts, and whether its results still come."""

import time

from sightd.daemon.cameras.camera import Lane
from sightd.plugins.context import CameraStats

_TURNS_OF_SLACK = 3


def camera_vitals(lane: Lane, round_seconds: float) -> CameraStats:
    """`round_seconds` is how long the engine takes for one frame of each camera."""
    feed = lane.feed
    return CameraStats(
        state=feed.state,
        detecting=lane.detecting,
        problem=_problem(lane, round_seconds),
        fps=lane.meter.fps,
        analysed=lane.analysed,
        skipped=lane.skipped,
        crops=lane.crops,
        dropped={"overtaken": feed.overtaken, "too_old": lane.too_old, "damaged": feed.damaged},
        restarts=feed.restarts,
        inference=lane.inference,
        latency=lane.latency,
    )


def _problem(lane: Lane, round_seconds: float) -> str | None:
    if lane.feed.state in ("connecting", "offline"):
        return lane.feed.reason or "it has not given a frame yet"
    settings, silence = lane.settings, time.monotonic() - lane.quiet_since
    turn = 1 / settings.fps if settings.fps else 0.0
    turn += round_seconds / min(1.0, settings.priority)
    if lane.feed.state == "online" and lane.detecting and silence > settings.timeout + _TURNS_OF_SLACK * turn:
        return f"no result for {silence:.0f} s"
    return None
