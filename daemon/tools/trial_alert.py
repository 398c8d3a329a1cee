"""Sends an alert to each URL of a configuration, without a daemon."""

import asyncio
import time
from pathlib import Path
from typing import TYPE_CHECKING, cast

from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.daemon.configuration import resolve_config
from sightd.plugins.sources.demo import SAMPLES

if TYPE_CHECKING:
    from sightd.plugins.outputs.notify.options import NotifyOptions


def send_trial_alerts(path: Path) -> list[Message]:
    """Returns each URL's `output`, `url` (by number and scheme), whether it was `sent`, and any `problem`."""
    outputs = [output for output in resolve_config(path, needs_files=False).config.outputs if output.name == "notify"]
    if not outputs:
        raise SightdError(f'{path} has no output "notify"; see docs/alerts.md')
    return [
        {"output": "notify" if number == 1 else f"notify-{number}", **outcome}
        for number, output in enumerate(outputs, 1)
        for outcome in asyncio.run(_try_all(cast("NotifyOptions", output.options)))
    ]


async def _try_all(options: "NotifyOptions") -> list[Message]:
    # By now the configuration has said what to install, if Apprise is missing.
    from sightd.plugins.outputs.notify.recipient import NO_PICTURES
    from sightd.plugins.outputs.notify.sender import Sender

    text = f"This is a test of sightd's alerts, {time.strftime('%H:%M')}"
    jpeg = (SAMPLES / "chelsea.jpg").read_bytes() if options.pictures else None

    async def try_url(number: int) -> Message:
        problem = await sender.send(number, text, jpeg)
        is_sent = not problem
        if problem and jpeg and not await sender.send(number, text, None):
            is_sent, problem = True, f"it {NO_PICTURES}: {problem}"
        return {"url": sender.name_of(number), "sent": is_sent, "problem": problem}

    async with Sender(options.urls) as sender:
        return await asyncio.gather(*map(try_url, range(len(options.urls))))
