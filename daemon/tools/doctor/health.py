"""Reads from /sys whether the board is hot, throttled or short of power, any of which slows detection."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

SYS = Path("/sys")

# A Raspberry Pi's firmware throttles from this temperature, and does not tell the kernel of that trip point.
_DEFAULT_LIMIT_CELSIUS = 80.0
_MARGIN_CELSIUS = 5.0
_COOL = "add a heat sink or a fan"
_POWER = "use a stronger power supply or a shorter cable"
# The bits are those of "vcgencmd get_throttled". The same bit 16 places higher says that it has happened before.
_FIRMWARE_FLAGS = (
    ("the voltage {} too low", _POWER),
    ("the CPU's frequency {} capped", "check the cooling and the power supply"),
    ("the CPU {} throttled", "check the cooling and the power supply"),
    ("the soft temperature limit {} reached", _COOL),
)


def board_health() -> dict[str, Any]:
    zones, cpus = list(_zones()), list(_cpus())
    warnings = [
        f"{zone['name']} is at {zone['celsius']:.0f} C, and its limit is {zone['limit_celsius']:.0f} C; {_COOL}"
        for zone in zones
        if zone["celsius"] >= zone["limit_celsius"] - _MARGIN_CELSIUS
    ]
    warnings += [
        f"CPU {cpu['cpus']} may run at only {cpu['allowed_mhz']} of {cpu['top_mhz']} MHz; "
        "heat or a setting holds it back"
        for cpu in cpus
        # Some drivers count a boost that is switched off, or a step that the chip's grade lacks.
        if cpu["allowed_mhz"] < 0.9 * cpu["top_mhz"]
    ]
    warnings += [*_cooling_warnings(), *_firmware_warnings()]
    return {"section": "board", "ok": True, "zones": zones, "cpus": cpus, "warnings": warnings}


def _zones() -> Iterator[dict[str, Any]]:
    for zone in sorted(SYS.glob("class/thermal/thermal_zone*")):
        if (thousandths := _number(zone / "temp")) is None:
            continue
        trips: dict[str, list[float]] = {}
        for kind in zone.glob("trip_point_*_type"):
            # A trip point that is switched off reads as zero or less.
            if (millidegrees := _number(kind.with_name(kind.name.replace("_type", "_temp"))) or 0) > 0:
                trips.setdefault(_text(kind), []).append(millidegrees / 1000)
        # An active trip point only starts a fan. Of two passive ones, the lower only wakes the governor.
        throttles_at = max(trips.get("passive", [_DEFAULT_LIMIT_CELSIUS]))
        limit = min([throttles_at, *trips.get("hot", []), *trips.get("critical", [])])
        yield {"name": _text(zone / "type") or zone.name, "celsius": thousandths / 1000, "limit_celsius": limit}


def _cpus() -> Iterator[dict[str, Any]]:
    for policy in sorted(SYS.glob("devices/system/cpu/cpufreq/policy*")):
        allowed, top = _number(policy / "scaling_max_freq"), _number(policy / "cpuinfo_max_freq")
        if allowed and top:
            yield {
                "cpus": ",".join(_text(policy / "related_cpus").split()) or policy.name.removeprefix("policy"),
                "governor": _text(policy / "scaling_governor"),
                "allowed_mhz": allowed // 1000,
                "top_mhz": top // 1000,
            }


def _cooling_warnings() -> Iterator[str]:
    for device in sorted(SYS.glob("class/thermal/cooling_device*")):
        # cpufreq and devfreq cool by slowing a CPU or a GPU. A fan that runs is no fault.
        if "freq" in (kind := _text(device / "type")) and _number(device / "cur_state"):
            yield f"the kernel slows {kind} down to cool it; {_COOL}"


def _firmware_warnings() -> Iterator[str]:
    flags = 0
    for path in SYS.glob("devices/platform/soc*/*firmware/get_throttled"):
        flags |= _number(path, base=16) or 0
    # Kernels without that file still have the first flag, as an alarm.
    for monitor in SYS.glob("class/hwmon/hwmon*"):
        flags |= _text(monitor / "name") == "rpi_volt" and _number(monitor / "in0_lcrit_alarm") == 1
    for bit, (state, advice) in enumerate(_FIRMWARE_FLAGS):
        if flags & (1 << bit):
            yield f"{state.format('is')}; {advice}"
        elif flags & (1 << (bit + 16)):
            yield f"{state.format('has been')} since the board started; {advice}"


def _text(path: Path) -> str:
    """Returns a file's text, or nothing if the read fails, as it does for a sensor that is asleep or absent."""
    try:
        # On EAGAIN, read_bytes returns None.
        return (path.read_bytes() or b"").decode(errors="replace").strip()
    except OSError:
        return ""


def _number(path: Path, base: int = 10) -> int | None:
    try:
        return int(_text(path), base)
    except ValueError:
        return None
