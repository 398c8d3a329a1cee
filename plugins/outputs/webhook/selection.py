"""Which events a webhook is to hear of."""

from sightd.core.messages import Message
from sightd.plugins.outputs.common.filter import Filter
from sightd.plugins.outputs.common.name_lists import as_set
from sightd.plugins.outputs.webhook.options import WebhookOptions


class Selection:
    def __init__(self, options: WebhookOptions) -> None:
        self._options = options
        self._filter = Filter(cameras=as_set(options.cameras), labels=as_set(options.labels))

    def takes(self, event: Message, *, is_announced: bool) -> bool:
        """One that is announced goes on to its end, though a reload has narrowed the choice."""
        return self._takes_phase(event) and (is_announced or self._takes_subject(event))

    def _takes_subject(self, event: Message) -> bool:
        kinds, zones, lines = self._options.kinds, self._options.zones or (), self._options.lines or ()
        is_in_place = not (zones or lines) or event.get("zone") in zones or event.get("line") in lines
        return is_in_place and (kinds is None or event["kind"] in kinds) and self._filter.apply(event) is not None

    def _takes_phase(self, event: Message) -> bool:
        phases, labels = self._options.phases, self._filter.labels
        if phases is None or event["phase"] in phases:
            return True
        # Whoever waits for a person's start must also hear of one who was first taken for a dog.
        is_first_match = event["phase"] == "update" and labels is not None and labels.isdisjoint(event["was"])
        return is_first_match and "start" in phases
