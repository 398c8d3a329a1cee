"""The keys of `outputs.notify`. No error here repeats any part of a URL."""

import re
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le, MaxLen

from sightd.core.rules import Seconds
from sightd.core.secret import Secret
from sightd.plugins.delivery import DAY
from sightd.plugins.outputs.common.choice import check_choice
from sightd.plugins.outputs.common.filter import Names
from sightd.plugins.outputs.notify.schedule import Period
from sightd.plugins.outputs.notify.sender import Sender
from sightd.plugins.outputs.notify.text import DEFAULT_TEXT, check_template

MAX_URLS = 8


@dataclass(frozen=True)
class NotifyOptions:
    name_lists: ClassVar = ("cameras", "labels", "zones", "lines")

    urls: tuple[Secret, ...]
    cameras: Names | None = None
    labels: Names | None = None
    zones: Names | None = None
    lines: Names | None = None
    kinds: Names | None = None
    per: Literal["visitor", "event"] = "visitor"
    cooldown: Seconds = 0
    schedule: Names | None = None
    text: Annotated[str, MaxLen(500)] = DEFAULT_TEXT
    pictures: bool = True
    problems_after: Seconds = 300
    max_age: Annotated[float, Ge(10), Le(7 * DAY)] = DAY

    def __post_init__(self) -> None:
        if not 1 <= len(self.urls) <= MAX_URLS:
            raise ValueError(f"urls: expected from 1 to {MAX_URLS} URLs")
        if not all(re.match(r"\w+://", url.reveal()) for url in self.urls):
            raise ValueError(
                "urls: expected Apprise's URLs, such as ntfys://HOST/TOPIC; put one with a comma in quotes"
            )
        if len(set(self.urls)) < len(self.urls):
            raise ValueError("urls: one is listed twice")
        check_choice(self.kinds, None, self.zones, self.lines)
        for period in self.schedule or ():
            Period.parse(period)
        check_template(self.text)

    async def try_out(self) -> None:
        async with Sender(self.urls):
            pass
