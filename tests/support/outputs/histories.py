"""Histories that are filled at once, in the current version or the released one."""

import contextlib
import random
import sqlite3

from sightd.plugins.outputs.history.database import connect
from sightd.plugins.outputs.history.schema import MIGRATIONS

COLUMNS = "id, camera, kind, zone, line, direction, label, track, score, box, since, until, phase, reason"
PLACES = [("visit", "", "", ""), ("zone", "porch", "", ""), ("line", "", "gate", "left"), ("line", "", "gate", "right")]


def random_rows(count, end):
    """Ten seconds apart, with ties, a few long or open events, and no dog at the door."""
    rng = random.Random(count)
    for number in range(count):
        camera, place = rng.choices(["door", "yard", "shed"], [60, 39, 1])[0], rng.choice(PLACES)
        label = rng.choice(["person", "car", "person" if camera == "door" else "dog"])
        since = end - 20 * ((count - number) // 2) + rng.choice([0, 0, -30.5])
        length = 0 if place[0] == "line" else rng.choices([15, 590, 5000], [96, 2, 2])[0]
        phase = "instant" if place[0] == "line" else "start" if rng.random() < 0.005 else "end"
        event_id, reason = f"{camera.encode().hex():0>12}-{number}", "gone" * (phase == "end")
        yield event_id, camera, *place, label, number // 3, 0.5, "[1.5,2,3,4]", since, since + length, phase, reason


def write_history(path, rows, version=2):
    with contextlib.closing(connect(path) if version == 2 else sqlite3.connect(path)) as connection:
        if version == 1:
            settings = "PRAGMA auto_vacuum = FULL", "PRAGMA journal_mode = WAL", "PRAGMA user_version = 1"
            connection.executescript(";".join([*settings, *MIGRATIONS[0]]))
        with connection:
            connection.executemany(f"INSERT INTO events ({COLUMNS}) VALUES ({', '.join('?' * 14)})", rows)
    return path
