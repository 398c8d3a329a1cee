"""The log, which the command and its workers write to standard error."""

import logging


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return f"sightd: {level}{super().format(record)}"


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("sightd")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
