"""Whether sightd sends alerts. Detection, the history and the clips go on either way."""

import logging

from sightd.core.store import StateStore

log = logging.getLogger(__name__)


class Arming:
    def __init__(self, store: StateStore) -> None:
        self._saved = store.table("arming", sync=True)
        if not self.is_armed:
            log.warning("sightd is still disarmed, and sends no alerts")

    @property
    def is_armed(self) -> bool:
        return bool(self._saved.get("armed", True))

    def switch(self, armed: bool | None = None) -> bool:
        """Returns the new state. None leaves it as it is."""
        if armed is not None and armed != self.is_armed:
            self._saved["armed"] = armed
            log.info("sightd is %s", "armed" if armed else "disarmed")
        return self.is_armed
