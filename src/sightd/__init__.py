"""Object detection for small boards. The names in `__all__` are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sightd.core.errors import SightdError
    from sightd.core.records import Detection
    from sightd.models.detector import Detector
    from sightd.models.network import Network, load_network
    from sightd.plugins.outputs.socket.subscriber import subscribe

__all__ = ["Detection", "Detector", "Network", "SightdError", "load_network", "subscribe"]

# Loaded on first use, so that a subscriber or a worker imports only what it runs.
_HOMES = {
    "Detection": "sightd.core.records",
    "Detector": "sightd.models.detector",
    "Network": "sightd.models.network",
    "SightdError": "sightd.core.errors",
    "load_network": "sightd.models.network",
    "subscribe": "sightd.plugins.outputs.socket.subscriber",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'sightd' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
