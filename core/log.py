"""The log, which the command and its workers write to standard error."""

import logging
from typing import Any

from sightd.core.secret import without_logins, without_secrets


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return f"sightd: {level}{without_logins(super().format(record))}"

    def formatException(self, exc_info: Any) -> str:  # noqa: N802
        return without_secrets(super().formatException(exc_info))


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("sightd")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
