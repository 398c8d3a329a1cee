"""The `notify` output: turns events and lasting problems into alerts, and queues them for each URL."""

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

from sightd.core.labels import group_of, is_among
from sightd.core.messages import Message
from sightd.imaging.jpeg import Picture
from sightd.plugins.context import OutputContext
from sightd.plugins.delivery import QueuePolicy
from sightd.plugins.outputs.common.choice import is_chosen
from sightd.plugins.outputs.notify.groups import Group, Grouper
from sightd.plugins.outputs.notify.options import NotifyOptions
from sightd.plugins.outputs.notify.pictures import PICTURE_SIDE, WaitingPictures
from sightd.plugins.outputs.notify.problems import ProblemWatch
from sightd.plugins.outputs.notify.recipient import Recipient
from sightd.plugins.outputs.notify.schedule import Period
from sightd.plugins.outputs.notify.sender import Sender
from sightd.plugins.outputs.notify.text import Alert, describe_visitors

MAX_WAITING = 1000
POLICY = QueuePolicy(MAX_WAITING, drop_oldest=True, batch=MAX_WAITING, max_pause=30.0)


class NotifyOutput:
    Options: ClassVar[type] = NotifyOptions
    wants_context = wants_status = True
    picture_interval = 0.0
    context: OutputContext

    def __init__(self, options: NotifyOptions) -> None:
        self._options, self._sender = options, Sender(options.urls)
        self.picture_side = PICTURE_SIDE if options.pictures else 0
        self._periods = [Period.parse(period) for period in options.schedule or ()]
        self._saving: asyncio.Task[None] | None = None
        self._has_started = False
        self._best: dict[str, Picture | None] = {}
        """Of each open event, since an update may bring an alert but brings no new picture."""

    def __str__(self) -> str:
        return f"alerts by {', '.join(url.reveal().partition(':')[0] for url in self._options.urls)}"

    def open(self) -> None:
        pass

    async def start(self, hello: Callable[[], Message]) -> None:
        context = self.context
        await self._sender.start()
        self._grouper: Grouper = context.state.setdefault("grouper", Grouper())
        self._problems: ProblemWatch = context.state.setdefault("problems", ProblemWatch(context.saved))
        if "pictures" not in context.state:
            await context.state.setdefault("pictures", WaitingPictures(context)).load()
        self._pictures: WaitingPictures = context.state["pictures"]
        context.set_queue_count(len(self._options.urls))
        for number, queue in enumerate(context.queues):
            recipient = Recipient(number, self._sender, queue, self._pictures)
            queue.start(recipient.send, replace(POLICY, max_age=self._options.max_age))
        self._has_started = True

    def publish(self, message: Message) -> None:
        if message["type"] == "event":
            self._take(message)
        elif message["type"] == "status":
            self._report_problems(message)
            if not self._saving or self._saving.done():
                self._saving = asyncio.create_task(self._save_pictures())

    def publish_picture(self, event: Message, picture: Picture) -> None:
        if event["id"] in self._best:
            self._best[event["id"]] = picture
        group = self._grouper.latest.get(event["camera"])
        if not group or (group.id in self._pictures and not group.is_gathering(time.monotonic())):
            return
        # The last to come is in a picture with the others.
        if event["track"] == group.events[-1]["track"]:
            is_alone = all(other["track"] == event["track"] for other in group.events)
            self._pictures.put(group.id, picture if is_alone else replace(picture, box=None))

    async def close(self) -> None:
        await self._sender.close()
        if self._has_started and not self.context.has_successor:
            await self._pictures.save(self._waiting())

    def _take(self, event: Message) -> None:
        if event["phase"] == "start":
            self._best[event["id"]] = None
        if event["phase"] == "end":
            self._best.pop(event["id"], None)
        elif self._wants(event):
            cooldown, per_event = self._options.cooldown, self._options.per == "event"
            now, is_news = time.monotonic(), self._is_news(event)
            if group := self._grouper.add(event, now, cooldown=cooldown, per_event=per_event, is_news=is_news):
                self._put(self._alert_of(group))
                if picture := self._best.get(event["id"]):
                    self.publish_picture(event, picture)

    def _wants(self, event: Message) -> bool:
        options = self._options
        is_wanted = event["camera"] in (options.cameras or [event["camera"]]) and is_among(
            event["label"], options.labels
        )
        return (
            is_wanted and is_chosen(event, options.kinds, options.zones, options.lines) and self._is_on(event["time"])
        )

    def _is_news(self, event: Message) -> bool:
        """A car that came while alerts were off has not come again when it is taken for a truck."""
        earlier = (label for label in event.get("was", ()) if is_among(label, self._options.labels))
        return group_of(event["label"]) not in map(group_of, earlier)

    def _is_on(self, when: float) -> bool:
        return self.context.daemon.armed and (not self._periods or any(period.holds(when) for period in self._periods))

    def _alert_of(self, group: Group) -> Alert:
        first, web = group.events[0], self.context.daemon.options_of("web")
        link = first.get("page_url") if web and web.public_url else None
        return Alert(
            id=group.id, time=first["time"], text=describe_visitors(self._options.text, group.events), link=link
        )

    def _report_problems(self, status: Message) -> None:
        if not (after := self._options.problems_after):
            return
        cameras = self._options.cameras or status["cameras"]
        status = status | {"cameras": {name: camera for name, camera in status["cameras"].items() if name in cameras}}
        may_tell, name = self._is_on(status["time"]), self.context.name
        if lines := self._problems.news(status, time.monotonic(), after=after, own_name=name, may_tell=may_tell):
            self._put(Alert(id=secrets.token_hex(6), time=status["time"], text="\n".join(lines), link=None))

    def _put(self, alert: Alert) -> None:
        for queue in self.context.queues:
            queue.put(alert, key=alert["id"], durable=True)

    async def _save_pictures(self) -> None:
        now = time.monotonic()
        gathering = [group.id for group in self._grouper.latest.values() if group.is_gathering(now)]
        await self._pictures.save(self._waiting() if self._pictures else (), gathering)

    def _waiting(self) -> set[str]:
        return {alert["id"] for queue in self.context.queues for alert in queue}
