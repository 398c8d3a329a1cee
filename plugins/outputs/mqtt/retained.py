"""All that the broker should retain for this node."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from sightd.core.messages import to_json
from sightd.plugins.outputs.mqtt.discovery import configs_of
from sightd.plugins.outputs.mqtt.entities import PICTURE, CameraEntities
from sightd.plugins.outputs.mqtt.names import ROOT
from sightd.plugins.outputs.mqtt.options import DISCOVERY_PREFIX, MqttOptions
from sightd.plugins.outputs.mqtt.state import MqttState


@dataclass(frozen=True)
class About:
    """What a later run needs to find this one's topics, whatever its own options are."""

    board: str
    cameras: list[str]
    discovery_prefix: str


def read_about(payload: bytes) -> About | None:
    """Anyone may have written it."""
    try:
        content = json.loads(payload)
    except (ValueError, RecursionError):
        return None
    match content:
        case {"board": str(board), "cameras": list(cameras), "discovery_prefix": str(prefix)}:
            if DISCOVERY_PREFIX.fullmatch(prefix):
                return About(board, [it for it in cameras if isinstance(it, str)], prefix)
    return None


class RetainedTopics:
    def __init__(self, journal: MqttState, options: MqttOptions, node: str, board: str) -> None:
        self.node, self.board, self.base = node, board, f"{ROOT}/{node}"
        self._journal, self._options = journal, options
        self._configs: dict[CameraEntities, tuple[int, Mapping[str, bytes]]] = {}

    def states(self) -> dict[str, bytes]:
        """Each entity comes before its state."""
        views = self._journal.views
        self._configs = {view: self._configs_of(view) for view in views.values()}
        about = About(self.board, list(views), self._options.discovery_prefix)
        wanted = {f"{self.base}/about": to_json(vars(about)).encode()}
        for view, (_, configs) in self._configs.items():
            wanted |= configs
            wanted |= {f"{self.base}/{view.slug}/{path}": text.encode() for path, text in view.states().items()}
        return wanted

    def expiring(self) -> list[str]:
        """The states that Home Assistant drops unless they are repeated."""
        views = self._journal.views.values() if self._options.discovery else ()
        return [f"{self.base}/{view.slug}/{path}" for view in views for path in view.counts()]

    def pictures(self) -> dict[str, bytes]:
        views = self._journal.views.values() if self._options.pictures else ()
        return {f"{self.base}/{view.slug}/{PICTURE}": view.picture for view in views if view.picture}

    def _configs_of(self, view: CameraEntities) -> tuple[int, Mapping[str, bytes]]:
        options, known = self._options, self._configs.get(view)
        if known and known[0] == view.shape:
            return known
        if not options.discovery:
            return view.shape, {}
        prefix, version = options.discovery_prefix, self._journal.version
        return view.shape, configs_of(view, self.node, prefix, version, has_picture=options.pictures)
