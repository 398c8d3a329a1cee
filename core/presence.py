"""How often to save that an open event goes on, so that a crash leaves it a fair duration."""

# Each note costs an SD card a commit of its journal, and most visits are over before the first.
_MIN_INTERVAL, _MAX_INTERVAL = 30.0, 300.0


def is_note_due(since: float, noted: float, now: float) -> bool:
    """The notes come ever more rarely."""
    return now - noted >= min(max(_MIN_INTERVAL, (noted - since) / 4), _MAX_INTERVAL)
