"""When a track is confirmed, and when it ends."""

from sightd.plugins.stages.track.options import TrackOptions
from sightd.plugins.stages.track.state import TrackState

_UNCONFIRMED_MISSES, _UNCONFIRMED_SECONDS = 2, 0.5
_LEAVING_SECONDS = 1.0
_WAIT_PER_SECOND_STOOD = 0.5
_MAX_BLIND_WAIT = 120.0
"""Where the empty place was never seen, a change there is as likely the ground as something in front."""


def deserves_confirmation(target: TrackState, time: float, options: TrackOptions) -> bool:
    return (
        target.hits >= options.confirm_frames
        and target.strong_hits >= _strong_frames(options)
        # Sums of frame intervals fall a hair short.
        and time - target.first_seen >= options.confirm_after - 1e-6
    )


def is_on_course(target: TrackState) -> bool:
    """Whether it is unconfirmed, but will be confirmed if it goes on as it has."""
    is_steady = target.strong_hits > max(1, target.hits / 2) and target.misses < _UNCONFIRMED_MISSES
    return not target.confirmed and not target.is_fixture and is_steady


def why_unconfirmed(target: TrackState, options: TrackOptions) -> str:
    if target.is_fixture:
        return f"track {target.id} is not confirmed: the same thing has arrived here before, and it has not moved"
    return (
        f"track {target.id} is not confirmed: it has {target.hits} of {options.confirm_frames} frames, "
        f"{target.strong_hits} of {_strong_frames(options)} over the threshold, "
        f"and {target.last_seen - target.first_seen:.2f} of {options.confirm_after:g} s"
    )


def patience_with(target: TrackState, options: TrackOptions) -> float:
    """Seconds for which a missed target is awaited."""
    if not target.confirmed and target.misses >= _UNCONFIRMED_MISSES:
        return min(options.patience, _UNCONFIRMED_SECONDS)
    if target.leaving:
        return min(options.patience, _LEAVING_SECONDS)
    stand = target.stand
    if target.confirmed and stand.settled and not stand.vacated:
        wait = min(_WAIT_PER_SECOND_STOOD * stand.seconds, options.parked_patience)
        return options.patience + (wait if stand.place and stand.place.has_background else min(wait, _MAX_BLIND_WAIT))
    return options.patience


def _strong_frames(options: TrackOptions) -> int:
    return options.confirm_frames // 2 + 1
