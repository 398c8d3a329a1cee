"""Turns the text of a configuration into libcamera's controls.

libcamera silently clips a value that is out of range, and aborts on a list of the wrong length.
"""

import importlib
import math
from collections.abc import Mapping
from typing import Any

from sightd.core.errors import SourceError, excerpt, suggest
from sightd.plugins.sources.picamera2.sensor import Window

Written = str | tuple[str, ...]

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# These lengths are for a libcamera whose Python binding does not report a control's length.
_LENGTHS = {"FrameDurationLimits": 2, "ColourGains": 2, "ColourCorrectionMatrix": 9}
_SHAPES = {"Rectangle": 4, "Size": 2}
_MAX_LIST = 64
# For these, picamera2 takes 0 to mean automatic.
_ZERO_IS_AUTOMATIC = ("ExposureTime", "AnalogueGain")
# The limits are float32s, and a frame's duration is cut to whole microseconds.
_TOLERANCE = 1e-4
_USUAL_FPS = 30
# The least rate at night: where `fps` is not set, and however low it is, since a longer exposure smears a walker.
_DEFAULT_NIGHT_FPS, _MIN_NIGHT_FPS = 15, 5


def read_controls(written: Mapping[str, Written], camera: Any) -> dict[str, Any]:
    """`camera` must be configured, as the limits depend on the sensor's mode."""
    controls = {}
    for name, value in written.items():
        try:
            controls[name] = _read(name, _words(value), camera)
        except ValueError as problem:
            raise SourceError(f"the control {excerpt(name)}: {problem}") from None
    return controls


def read_crop(written: Mapping[str, Written]) -> Window | None:
    """It decides the frames' shape, so it is needed before the camera is configured."""
    if (value := written.get("ScalerCrop")) is None:
        return None
    try:
        left, top, width, height = _rectangle(_words(value), _SHAPES["Rectangle"])
    except ValueError as problem:
        raise SourceError(f'the control "ScalerCrop": {problem}') from None
    return left, top, width, height


def default_controls(camera: Any, chosen: Mapping[str, Any], fps: float | None) -> dict[str, Any]:
    """What a watching camera needs, where the user has `chosen` nothing."""
    offered, controls = camera.camera_controls, dict[str, Any]()
    if "FrameDurationLimits" in offered and not chosen.keys() & {"FrameRate", "FrameDurationLimits"}:
        # The exposure cannot outlast a frame. In the light, the camera keeps to the shorter limit by itself.
        shortest = 1e6 / max(_USUAL_FPS, fps or 0)
        longest = max(1e6 / max(fps or _DEFAULT_NIGHT_FPS, _MIN_NIGHT_FPS), chosen.get("ExposureTime", 0))
        low, high = _duration_limits(offered)
        controls["FrameDurationLimits"] = tuple(int(min(max(low, wanted), high)) for wanted in (shortest, longest))
    if "AfMode" in offered and not chosen.keys() & {"AfMode", "LensPosition"}:
        # Left alone, the lens stays focused at 1 m.
        controls["AfMode"] = _modes("AfMode", *offered["AfMode"][:2])["Continuous"]
    if "ScalerCrop" in chosen and "ScalerCrops" in offered:
        # On a Pi 5 picamera2 sets ScalerCrops, which libcamera prefers to ScalerCrop.
        controls["ScalerCrops"] = [chosen["ScalerCrop"]]
    return controls


def max_frame_seconds(controls: Mapping[str, Any]) -> float:
    if "FrameRate" in controls:
        return float(1 / controls["FrameRate"])
    return float(max(controls.get("FrameDurationLimits", [0])) / 1e6)


def _words(value: Written) -> list[str]:
    return [str(part) for part in (value if isinstance(value, tuple) else [value])]


def _duration_limits(offered: Mapping[str, Any]) -> list[int]:
    return [max(1, limit[0] if isinstance(limit, tuple) else limit) for limit in offered["FrameDurationLimits"][:2]]


def _rectangle(words: list[str], length: int) -> tuple[int, ...]:
    _check_length(words, length)
    return tuple(int(_number(word, int, 0, 2**31 - 1)) for word in words)


def _read(name: str, words: list[str], camera: Any) -> Any:
    limits = {known: (low, high) for known, (low, high, _) in camera.camera_controls.items()}
    if "FrameDurationLimits" in limits:
        # FrameRate is picamera2's own control, which it turns into FrameDurationLimits.
        shortest, longest = _duration_limits(camera.camera_controls)
        limits["FrameRate"] = 1e6 / longest, 1e6 / shortest
    if name not in limits:
        raise ValueError(f"this camera does not have it; {_suggest_name(name, list(limits))}")
    identity = None if name == "FrameRate" else camera.camera_ctrl_info[name][0]
    kind = "Float" if identity is None else identity.type.name
    is_list = getattr(identity, "isArray", name in _LENGTHS)

    if kind in _SHAPES:
        shape = _rectangle(words, _SHAPES[kind])
        return [shape] if is_list else shape
    length = getattr(identity, "size", _LENGTHS.get(name, 1)) if is_list else 1
    # A list of any length reports the largest size_t as its size.
    _check_length(words, length if length <= _MAX_LIST else min(max(len(words), 1), _MAX_LIST))
    values = [_value(name, kind, word, *limits[name]) for word in words]
    return tuple(values) if is_list else values[0]


def _value(name: str, kind: str, word: str, low: Any, high: Any) -> Any:
    if kind == "Bool":
        if word.lower() not in _BOOLEANS:
            raise ValueError(f"expected true or false, found {excerpt(word)}")
        return _BOOLEANS[word.lower()]
    if not kind.startswith(("Float", "Integer", "Unsigned", "Byte")):
        raise ValueError(f"sightd cannot set a control of the type {kind}")
    if word == "0" and name in _ZERO_IS_AUTOMATIC:
        return 0
    if not isinstance(low, int | float) or not isinstance(high, int | float):
        low, high = -(2**31), 2**31 - 1
    if (modes := _modes(name, low, high)) and not word.isdecimal():
        for mode, number in modes.items():
            if mode.lower() == word.lower():
                return number
        raise ValueError(f"it has no mode {excerpt(word)}; choose from {', '.join(modes)}")
    return _number(word, float if kind == "Float" else int, low, high)


def _number(word: str, kind: type[float], low: float, high: float) -> float:
    tolerance = _TOLERANCE if kind is float else 0
    try:
        if math.isfinite(value := kind(word)) and low - abs(low) * tolerance <= value <= high + abs(high) * tolerance:
            return value
    except (ValueError, OverflowError):
        pass
    wanted = f"a number from {low:g} to {high:g}" if kind is float else f"a whole number from {low} to {high}"
    raise ValueError(f"expected {wanted}, found {excerpt(word)}")


def _modes(name: str, low: float, high: float) -> dict[str, int]:
    controls = importlib.import_module("libcamera").controls
    for vendor in (controls, getattr(controls, "draft", None), getattr(controls, "rpi", None)):
        if modes := getattr(vendor, f"{name}Enum", None):
            return {mode: int(number) for mode, number in modes.__members__.items() if low <= int(number) <= high}
    return {}


def _check_length(words: list[str], length: int) -> None:
    if len(words) != length:
        raise ValueError(f"expected {'one value' if length == 1 else f'a list of {length}'}, found {len(words)}")


def _suggest_name(name: str, known: list[str]) -> str:
    """Wraps `suggest`, which compares in lower case."""
    advice = suggest(name, [option.lower() for option in known])
    nearest = next((option for option in known if f'"{option.lower()}"' in advice), None)
    return f'did you mean "{nearest}"?' if nearest else f"it has {', '.join(sorted(known)) or 'none'}"
