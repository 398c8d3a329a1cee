"""The part of Frigate's configuration that makes it use this daemon as its detector."""

import math
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sightd.core.errors import ConfigError
from sightd.daemon.configuration import ResolvedConfig, resolve_config
from sightd.daemon.inference.loading import load_detector
from sightd.daemon.tools.frigate.filters import object_filters
from sightd.daemon.tools.frigate.own_address import own_address
from sightd.daemon.tools.frigate.request_timing import Timing, time_requests
from sightd.plugins.outputs.common.detector.options import ServingOptions
from sightd.plugins.outputs.common.http.options import as_address
from sightd.plugins.outputs.frigate.endpoint import IpcEndpoint, parse_endpoint

if TYPE_CHECKING:
    # Each needs an extra that a user of the other may lack.
    from sightd.plugins.outputs.deepstack.output import DeepstackOptions
    from sightd.plugins.outputs.frigate.output import FrigateOptions

# A board slows when it is hot or when Frigate decodes beside it, and a network adds its own delays.
_SLOWDOWN, _MARGIN_MS = 2, 200
# Frigate's cameras wait 5 s for a result, and its watchdog restarts a detector after 10 s.
_CAMERA_WAIT_MS, _MAX_TIMEOUT_MS = 5000, 9000
_FRIGATE_ROWS = 20
_KEY_PLACEHOLDER = "YOUR_API_KEY"


def advise(path: Path, output: str | None = None) -> dict[str, Any]:
    resolved = resolve_config(path)
    # Of an output that is listed several times, the first is described.
    configured: dict[str, Any] = {plugin.name: plugin.options for plugin in reversed(resolved.config.outputs)}
    zmq_suits = "frigate" in configured and _is_on_this_machine(configured["frigate"])
    name = output or ("deepstack" if "deepstack" in configured and not zmq_suits else "frigate")
    if name not in configured:
        wanted = f'the output "{output}"' if output else 'the output "frigate" (from Frigate 0.17 on) or "deepstack"'
        raise ConfigError(f'{path}: Frigate needs {wanted}; add it, as in "outputs: {{socket: {{}}, {name}: {{}}}}"')
    options, timing = configured[name], time_requests(resolved)
    notes: list[str] = []
    mapper = options.label_mapper(resolved.card.labels)
    warnings = [*mapper.warnings(name), *_speed_warnings(timing, options, name)]
    timeout_ms = min(_timeout_ms(timing), _MAX_TIMEOUT_MS)
    if name == "frigate":
        detector, pixels = _zmq_detector(options, timeout_ms, notes), options.input_pixel_format
        if not zmq_suits:
            warnings.append(
                "Frigate gives up on a ZMQ detector that does not answer within 30 s of its start, as after a power "
                "cut; if it runs on another machine, add the output deepstack: {host: 0.0.0.0, api_key: ...} and run "
                "this again"
            )
    else:
        detector, pixels = _http_detector(options, timeout_ms, notes), "rgb"
        if options.max_detections > _FRIGATE_ROWS:
            warnings.append(
                f"more than {_FRIGATE_ROWS} detections restart Frigate; remove outputs.{name}.max_detections"
            )
        known = {label for _, label in options.known_labels}
        if "truck" in known and "car" not in known:
            warnings.append('Frigate looks a DeepStack "truck" up as "car", so the label map needs that label too')
    settings = {"detectors": {"sightd": detector}, "model": _model(resolved, timing, options, pixels)}
    sent = list(dict.fromkeys(mapper.sent_as.values()))
    if filters := object_filters(load_detector(resolved.card, resolved.config.engine), sent):
        settings["objects"] = {"filters": filters}
        notes.append("merge the filters into your own objects, and list there under track what Frigate should report")
    return {
        "output": name,
        "inference_ms": round(1000 * timing.inference, 1),
        "wait_ms": round(1000 * timing.wait, 1),
        "timeout_ms": timeout_ms,
        "warnings": warnings,
        "notes": notes,
        "settings": settings,
    }


def _is_on_this_machine(options: "FrigateOptions") -> bool:
    """Whether only a Frigate on this machine can reach the endpoint."""
    endpoint = parse_endpoint(options.endpoint)
    return isinstance(endpoint, IpcEndpoint) or endpoint.address.is_loopback


def _timeout_ms(timing: Timing) -> int:
    return _MARGIN_MS + math.ceil(_SLOWDOWN * 1000 * (timing.inference + timing.wait))


def _speed_warnings(timing: Timing, options: ServingOptions, name: str) -> list[str]:
    warnings = []
    if _timeout_ms(timing) > _CAMERA_WAIT_MS:
        warnings.append(
            f"a picture needs a timeout of {_timeout_ms(timing) / 1000:.1f} s, but Frigate's cameras wait only "
            f"{_CAMERA_WAIT_MS // 1000} s; use a faster model, a smaller size or fewer cameras"
        )
    if timing.wait > options.max_wait:
        needed = math.ceil(_SLOWDOWN * timing.wait)
        warnings.append(f"pictures may be refused while the cameras are busy; set outputs.{name}.max_wait to {needed}")
    return warnings


def _zmq_detector(options: "FrigateOptions", timeout_ms: int, notes: list[str]) -> dict[str, Any]:
    endpoint = parse_endpoint(options.endpoint)
    if isinstance(endpoint, IpcEndpoint):
        address = str(endpoint)
        notes.append(f"for Frigate in a container, mount the folder {endpoint.path.parent} there at the same path")
    else:
        remote_setting = f'outputs.frigate to {{endpoint: "tcp://*:{endpoint.port}", allow_unauthenticated: true}}'
        address = f"tcp://{_address_for_frigate(endpoint.address, remote_setting, notes)}:{endpoint.port}"
        if address.startswith("tcp://["):
            notes.append("Frigate's ZMQ socket does not connect over IPv6, so listen on an IPv4 address")
    return {"type": "zmq", "endpoint": address, "request_timeout_ms": timeout_ms}


def _http_detector(options: "DeepstackOptions", timeout_ms: int, notes: list[str]) -> dict[str, Any]:
    address = as_address(options.host)
    assert address is not None
    host = _address_for_frigate(address, "outputs.deepstack.host to 0.0.0.0 with an api_key", notes)
    url = f"http://{host}:{options.port}/v1/vision/detection"
    detector = {"type": "deepstack", "api_url": url, "api_timeout": timeout_ms / 1000}
    if options.api_key:
        detector["api_key"] = _KEY_PLACEHOLDER
        notes.append(f"put the key of outputs.deepstack.api_key in place of {_KEY_PLACEHOLDER}")
    return detector


def _address_for_frigate(address: IPv4Address | IPv6Address, remote_setting: str, notes: list[str]) -> str:
    if address.is_unspecified:
        return own_address()
    if address.is_loopback:
        notes.append(
            f"Frigate in a container reaches {address} only with network_mode: host; "
            f"otherwise set {remote_setting}, and run this again"
        )
    return str(address) if address.version == 4 else f"[{address}]"


def _model(resolved: ResolvedConfig, timing: Timing, options: ServingOptions, pixels: str) -> dict[str, Any]:
    # Frigate stretches a square crop to this size, which only a model that is used to stretching can take.
    width, height = timing.size if resolved.card.preprocessing.resize == "stretch" else (max(timing.size),) * 2
    model: dict[str, Any] = {
        # Frigate needs a name for its handshake, and no file.
        "path": "/config/sightd",
        "width": width,
        "height": height,
        "input_tensor": "nhwc",
        "input_pixel_format": pixels,
    }
    if options.labelmap:
        model["labelmap"] = dict(options.known_labels)
    return model
