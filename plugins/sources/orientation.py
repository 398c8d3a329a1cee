"""The options of a camera that is mounted on its side, upside down or behind a mirror."""

from dataclasses import dataclass, replace

from sightd.core.records import Frame


@dataclass(frozen=True, kw_only=True)
class OrientationOptions:
    rotation: int = 0
    """The rotation is in degrees clockwise. The flips apply to the rotated picture."""
    hflip: bool = False
    vflip: bool = False

    def __post_init__(self) -> None:
        if self.rotation not in (0, 90, 180, 270):
            raise ValueError(f"rotation: expected 0, 90, 180 or 270 degrees clockwise, found {self.rotation}")


def orient(frame: Frame, options: OrientationOptions) -> Frame:
    """Only tags the frame. The scaler rotates its small result, which costs nothing and works with any sensor."""
    mirrored, clockwise = options.hflip != options.vflip, options.rotation // 90
    # A frame is mirrored before it is turned, which reverses the turn. A vflip is an hflip and half a turn.
    turns = (clockwise if mirrored else -clockwise) + 2 * options.vflip
    return Frame(replace(frame.format, quarter_turns=turns % 4, mirrored=mirrored), frame.planes)
