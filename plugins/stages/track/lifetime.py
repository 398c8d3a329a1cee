"""The tracker's options, which decide when a track is confirmed and when it ends."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from sightd.core.rules import Seconds
from sightd.plugins.stages.track.state import TrackState

_UNCONFIRMED_MISSES, _UNCONFIRMED_SECONDS = 2, 0.5
_LEAVING_SECONDS = 1.0
_WAIT_PER_STATIONARY_SECOND = 0.5
# If the empty ground was never seen, a change there is as likely to be the ground as something in front.
_MAX_WAIT_WITHOUT_BACKGROUND = 120.0


@dataclass(frozen=True)
class TrackOptions:
    confirm_frames: Annotated[int, Ge(1), Le(100)] = 3
    confirm_after: Seconds = 0.3
    patience: Seconds = 3.0
    parked_patience: Seconds = 600.0
    weak_share: Annotated[float, Ge(0.1), Le(1)] = 0.5

    @property
    def strong_frames(self) -> int:
        return self.confirm_frames // 2 + 1


def can_be_confirmed(track: TrackState, time: float, options: TrackOptions) -> bool:
    # Sums of frame intervals fall slightly short.
    is_old_enough = time - track.first_seen >= options.confirm_after - 1e-6
    return is_old_enough and track.hits >= options.confirm_frames and track.strong_hits >= options.strong_frames


def is_being_confirmed(track: TrackState) -> bool:
    """Whether it is unconfirmed, but will be confirmed if it goes on as it has."""
    is_steady = track.strong_hits > max(1, track.hits / 2) and track.misses < _UNCONFIRMED_MISSES
    return not track.confirmed and not track.is_false_positive and is_steady


def why_unconfirmed(track: TrackState, options: TrackOptions) -> str:
    if track.is_false_positive:
        return f"track {track.id} is not confirmed: the same thing has arrived here before, and it has not moved"
    return (
        f"track {track.id} is not confirmed: it has {track.hits} of {options.confirm_frames} frames, "
        f"{track.strong_hits} of {options.strong_frames} over the threshold, "
        f"and {track.last_seen - track.first_seen:.2f} of {options.confirm_after:g} s"
    )


def patience_for(track: TrackState, options: TrackOptions) -> float:
    """Returns the seconds for which a missed track is kept. A parked object gets more, as it is likely just hidden."""
    if not track.confirmed and track.misses >= _UNCONFIRMED_MISSES:
        return min(options.patience, _UNCONFIRMED_SECONDS)
    if track.is_leaving:
        return min(options.patience, _LEAVING_SECONDS)
    if track.confirmed and track.spot.is_parked and not track.spot.is_vacated:
        wait = min(_WAIT_PER_STATIONARY_SECOND * track.spot.seconds, options.parked_patience)
        has_background = track.spot.template and track.spot.template.has_background
        return options.patience + (wait if has_background else min(wait, _MAX_WAIT_WITHOUT_BACKGROUND))
    return options.patience
