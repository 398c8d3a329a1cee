"""The process that runs Apprise, which is too large for the supervisor, and whose sends cannot be cancelled.

It reads a JSON line with the URLs, and answers with each one's number of recipients, or why it is refused. Each further
line is a send, in a thread of its own.
"""

import base64
import json
import logging
import os
import re
import sys
import threading
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat
from apprise.attachment.memory import AttachMemory

# Apprise waits only 4 seconds, and an alert that a slow server took would be sent again.
_READ_SECONDS = 15.0
# Apprise gives the cause of a connection's failure only in a debugging line, amid the URL.
_CAUSE = re.compile(r"Exception: .*?((?:\[(?:Errno -?\d+|SSL[^]]*)\] |Connection aborted|timed out)[^'\"(),]*)")


def load(url: str) -> NotifyBase:
    asset = AppriseAsset(app_id="sightd", app_desc="sightd", app_url="", image_url_mask="", image_url_logo="")
    service: NotifyBase | None = Apprise.instantiate(url, asset, suppress_exceptions=False)
    if service is None:
        raise ValueError("it knows no such service, lacks a library for it, or cannot read the rest")
    service.socket_read_timeout = max(service.socket_read_timeout, _READ_SECONDS)
    return service


def send(service: NotifyBase, text: str, jpeg: bytes | None) -> str | None:
    """Returns why it failed."""
    attach = None
    if jpeg and service.attachment_support:
        attach = AttachMemory(jpeg, "picture.jpg", "image/jpeg")  # type: ignore[no-untyped-call]
    # Elsewhere, a title would only repeat the text.
    title = text.partition("\n")[0] if service.service_name == "E-Mail" else ""
    notifier = Apprise(service, asset=service.asset)
    with notifier.notify(text, title, body_format=NotifyFormat.TEXT, attach=attach, log_level=logging.DEBUG) as result:
        return None if result else _explain(result.logs())


def _explain(entries: Iterable[Any]) -> str:
    reasons = []
    for entry in entries:
        if cause := _CAUSE.search(entry.message[:2000]):
            reasons.append(cause[1].strip())
        elif entry.level in ("WARNING", "ERROR", "CRITICAL"):
            reasons.append(entry.message)
    return " ".join(dict.fromkeys(reasons)) or "Apprise gave no reason"


def without_parts_of(url: str, text: str) -> str:
    """Any part of a URL may be the secret: an ntfy topic, or a token in the place of the host."""
    rest = re.sub(r"[?&][^=&]*=", "/", url.partition("://")[2])
    parts = {spelt for part in re.split("[/:@,]", rest) for spelt in (part, unquote(part)) if spelt}
    for part in sorted(parts, key=len, reverse=True):
        word = re.escape(part) if len(part) > 5 else rf"(?<![^\W_]){re.escape(part)}(?![^\W_])"
        text = re.sub(word, "...", text, flags=re.IGNORECASE)
    return " ".join(re.sub(r"://\S+", "://...", text).split())[:300]


def serve(answers: int) -> None:
    def answer(content: object) -> None:
        # A pipe takes so short a line whole, whichever threads write.
        os.write(answers, json.dumps(content).encode() + b"\n")

    def deliver(request: dict[str, Any]) -> None:
        number = request["url"]
        try:
            problem = send(services[number], request["text"], base64.b64decode(request["jpeg"]))
        except Exception as cause:
            problem = f"{type(cause).__name__}: {cause}"
        answer([request["id"], problem and without_parts_of(urls[number], problem)])

    urls, services = json.loads(sys.stdin.readline() or "[]"), list[NotifyBase]()
    for url in urls:
        try:
            services.append(load(url))
        except Exception as cause:
            answer([*map(len, services), without_parts_of(url, str(cause))])
            return
    answer([*map(len, services)])
    for line in sys.stdin:
        threading.Thread(target=deliver, args=(json.loads(line),), daemon=True).start()


if __name__ == "__main__":
    # Whatever a library prints must not get among the answers, nor what it logs into the daemon's log.
    answers = os.dup(1)
    os.dup2(2, 1)
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger("apprise").setLevel(logging.DEBUG)
    serve(answers)
    # Apprise's own threads would be waited for.
    os._exit(0)
