"""The history's tables. A new file goes through the same steps as an old one."""

APPLICATION_ID = int.from_bytes(b"sghd")
COUNTED_BY = "camera, kind, zone, line, direction, label"
REACH = "iif(phase = 'start', 1e99, until)"
"""The time up to which an event lasts. An open one has no end yet."""
LONG_SECONDS = 600
IS_LONG = f"{REACH} - since > {LONG_SECONDS}"
VISITOR = "substr(id, 1, 12) || '-t' || track"
"""An id begins with a digest of its camera and run, and within those no track's number comes twice."""
IS_INTACT = (
    "id != '' AND phase IN ('start', 'end', 'instant') AND json_valid(box) AND json_valid(later_clips) "
    "AND typeof(since) = 'real' AND typeof(until) = 'real' AND abs(since) < 1e11 AND abs(until) < 1e11"
)

_VERSION_1 = (
    """CREATE TABLE events (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    camera TEXT NOT NULL,
    kind TEXT NOT NULL,
    zone TEXT NOT NULL,
    line TEXT NOT NULL,
    direction TEXT NOT NULL,
    label TEXT NOT NULL,
    track INTEGER,
    score REAL,
    box TEXT NOT NULL,
    since REAL NOT NULL,
    until REAL NOT NULL,
    phase TEXT NOT NULL,
    reason TEXT NOT NULL
)""",
    "CREATE INDEX events_by_time ON events (since)",
    """CREATE TABLE totals (
    since INTEGER NOT NULL,
    camera TEXT NOT NULL,
    kind TEXT NOT NULL,
    zone TEXT NOT NULL,
    line TEXT NOT NULL,
    direction TEXT NOT NULL,
    label TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (since, camera, kind, zone, line, direction, label)
) WITHOUT ROWID""",
    f"PRAGMA application_id = {APPLICATION_ID}",
)

_NEW = ", ".join(f"new.{column}" for column in COUNTED_BY.split(", "))
_ADD_SERIES = f"""WHEN NOT EXISTS (SELECT 1 FROM series WHERE ({COUNTED_BY}) = ({_NEW}))
BEGIN INSERT INTO series VALUES ({_NEW}); END"""
_OUTAGES = """TABLE outages (
    camera TEXT NOT NULL,
    since REAL NOT NULL,
    until REAL,
    cause TEXT NOT NULL,
    reason TEXT NOT NULL,
    UNIQUE (since, camera, cause)
)"""
_VERSION_2 = (
    "ALTER TABLE events ADD COLUMN clip TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE events ADD COLUMN clip_offset REAL",
    "ALTER TABLE events ADD COLUMN keep INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE events ADD COLUMN clock_lag INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE events ADD COLUMN later_clips TEXT NOT NULL DEFAULT '[]'",
    f"ALTER TABLE events ADD COLUMN visitor TEXT AS ({VISITOR}) VIRTUAL",
    "CREATE INDEX events_by_visitor ON events (visitor)",
    f"CREATE INDEX long_events ON events ({REACH}, since) WHERE {IS_LONG}",
    # Any filter picks some of the few series, so this one index serves every combination of filters.
    f"CREATE INDEX events_by_series ON events ({COUNTED_BY}, since)",
    f"CREATE TABLE series ({COUNTED_BY.replace(',', ' TEXT,')} TEXT, PRIMARY KEY ({COUNTED_BY})) WITHOUT ROWID",
    f"INSERT INTO series SELECT DISTINCT {COUNTED_BY} FROM events",
    f"CREATE TRIGGER new_event AFTER INSERT ON events {_ADD_SERIES}",
    f"CREATE TRIGGER changed_event AFTER UPDATE OF {COUNTED_BY} ON events {_ADD_SERIES}",
    f"CREATE {_OUTAGES}",
    "CREATE TABLE clock (believed REAL NOT NULL, jump REAL NOT NULL, held_for REAL NOT NULL, alive REAL NOT NULL)",
)
MIGRATIONS = (_VERSION_1, _VERSION_2)
VERSION = len(MIGRATIONS)

VERSION_1_VIEWS = (
    f"""CREATE TEMP VIEW events AS SELECT *, '' AS clip, NULL AS clip_offset, 0 AS keep, 0 AS clock_lag,
    '[]' AS later_clips, {VISITOR} AS visitor FROM main.events""",
    f"CREATE TEMP {_OUTAGES}",
    f"CREATE TEMP VIEW series AS SELECT DISTINCT {COUNTED_BY} FROM main.events",
)
"""With these, a reader sees an old file as a current one, and writes nothing to it."""
