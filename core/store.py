"""What a daemon remembers between runs: tables in memory, whose changes a thread writes to a journal."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Iterator, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from sightd.core.backoff import Backoff
from sightd.core.errors import SightdError
from sightd.core.journal import Change, InUseError, Journal, Tables
from sightd.core.throttle import Throttle

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 1.0, 60.0
WAIT_SECONDS = 0.25
STALLED_SECONDS = 30.0
CLOSE_SECONDS = 5.0
MAX_CHANGES = 10_000
"""Once a slow disk is this far behind, the tables are written anew instead."""
_BOOT_ID, _UPTIME = Path("/proc/sys/kernel/random/boot_id"), Path("/proc/uptime")


class Table(MutableMapping[str, Any]):
    """Keeps the order in which keys were added. A value must be fit for JSON, and is replaced rather than changed."""

    def __init__(self, store: "StateStore", name: str, rows: dict[str, Any], *, sync: bool) -> None:
        self._note, self._name, self._rows = partial(store.note, sync=sync), name, rows

    def __getitem__(self, key: str) -> Any:
        return self._rows[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in self._rows or self._rows[key] != value:
            self._rows[key] = value
            self._note((self._name, key, value))

    def __delitem__(self, key: str) -> None:
        del self._rows[key]
        self._note((self._name, key))

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


class StateStore:
    """Use it on the event loop. Outside `saving`, and while the disk fails, it works from memory alone.

    The changes of one turn of the loop are saved together or not at all.
    """

    def __init__(self) -> None:
        self.booted_at = 0.0
        """On `clock`. How long ago an earlier time was is unknown."""
        self._tables: Tables = {}
        self._clock_offset = 0.0
        self._journal: Journal | None = None
        self._changes: list[Change] = []
        self._must_sync = False
        self._has_changes, self._closing = asyncio.Event(), asyncio.Event()
        self._next_write = self._awaited_write = asyncio.Event()
        """Each is set when it is done. The awaited one holds the latest change."""
        self._writing_since: float | None = None
        self._failure: str | None = None
        self._failure_log = Throttle()

    @property
    def problem(self) -> str | None:
        """Why the state is not being saved, if it should be."""
        if self._journal and self._seconds_writing() > STALLED_SECONDS:
            return f"the disk of {self._journal.path} does not answer"
        return self._failure

    @property
    def is_saving(self) -> bool:
        return self._journal is not None and not self.problem

    @property
    def folder(self) -> Path | None:
        """Where it is saved, if it is."""
        return self._journal.path.parent if self._journal else None

    def table(self, name: str, *, sync: bool = False) -> Table:
        """With `sync`, each change goes to the disk at once, to outlive a power cut. That is for rare changes."""
        return Table(self, name, self._tables.setdefault(name, {}), sync=sync)

    def table_names(self) -> list[str]:
        return list(self._tables)

    def remove_table(self, name: str) -> None:
        for key in self._tables.pop(name):
            self.note((name, key))

    def clock(self) -> float:
        """Seconds that the machine has surely run, across restarts and reboots. The wall clock has no part in it."""
        return round(time.monotonic() + self._clock_offset, 3)

    def note(self, change: Change, *, sync: bool = False) -> None:
        if self._journal:
            if len(self._changes) < MAX_CHANGES:
                self._changes.append(change)
            self._must_sync |= sync
            self._has_changes.set()
            self._awaited_write = self._next_write

    async def wait_until_written(self) -> None:
        """Gives up soon if the disk is slow or failing, since an alert matters more."""
        if self.is_saving and not self._awaited_write.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(WAIT_SECONDS - self._seconds_writing()):
                    await self._awaited_write.wait()

    @contextlib.asynccontextmanager
    async def saving(self, path: Path) -> AsyncIterator["StateStore"]:
        """Loads that file, before any table is used, and keeps it current. Raises only if another process has it."""
        with contextlib.closing(Journal(path)) as journal:
            is_loaded = self._load(journal)
            self._set_clock()
            if not is_loaded:
                yield self
                return
            self._journal = journal
            self._has_changes.set()
            writer = asyncio.create_task(self._keep_writing(journal))
            try:
                yield self
            finally:
                self._must_sync = True
                self._closing.set()
                self._has_changes.set()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(writer, CLOSE_SECONDS)
                self._journal = None

    def _load(self, journal: Journal) -> bool:
        """A file that cannot be read is never written, since it may be readable at the next start."""
        try:
            # If the folder cannot be made, the first write will say so.
            with contextlib.suppress(OSError):
                journal.claim()
            self._tables = journal.read()
        except InUseError:
            raise
        except (OSError, SightdError) as cause:
            self._fail(f"cannot read {journal.path}: {cause.strerror}" if isinstance(cause, OSError) else str(cause))
            return False
        return True

    def _set_clock(self) -> None:
        saved, boot, uptime = self._tables.setdefault("clock", {}), None, 0.0
        # A sandbox may hide them, and each start then counts as a reboot.
        with contextlib.suppress(OSError):
            boot, uptime = _BOOT_ID.read_text().strip(), float(_UPTIME.read_text().split()[0])
        last = saved.get("now", 0.0)
        self.booted_at = saved.get("booted_at", 0.0) if boot and boot == saved.get("boot") else last
        self._clock_offset = max(last, self.booted_at + uptime) - time.monotonic()
        saved.update(boot=boot, booted_at=self.booted_at)

    async def _keep_writing(self, journal: Journal) -> None:
        thread = ThreadPoolExecutor(1, thread_name_prefix="state")
        backoff, is_last = Backoff(FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS), False
        while not is_last:
            await self._has_changes.wait()
            is_last = self._closing.is_set()
            await self._write(journal, thread)
            if not self._failure:
                backoff.reset()
                continue
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), backoff.next_pause())
            self._has_changes.set()
        thread.shutdown(wait=False)

    async def _write(self, journal: Journal, thread: ThreadPoolExecutor) -> None:
        now = self._tables["clock"]["now"] = self.clock()
        if journal.is_full or len(self._changes) == MAX_CHANGES:
            tables = {name: rows.copy() for name, rows in self._tables.items()}
            write = partial(journal.rewrite, ((name, *row) for name, rows in tables.items() for row in rows.items()))
        else:
            write = partial(journal.append, [*self._changes, ("clock", "now", now)], sync=self._must_sync)
        self._changes, self._must_sync, self._writing_since = [], False, time.monotonic()
        this_write, self._next_write = self._next_write, asyncio.Event()
        self._has_changes.clear()
        try:
            await asyncio.get_running_loop().run_in_executor(thread, write)
        except (OSError, SightdError) as cause:
            self._fail(f"cannot write {journal.path}: {cause.strerror}" if isinstance(cause, OSError) else str(cause))
        else:
            if self._failure:
                log.info("the state is saved again")
            self._failure = None
        self._writing_since = None
        this_write.set()

    def _seconds_writing(self) -> float:
        return 0.0 if self._writing_since is None else time.monotonic() - self._writing_since

    def _fail(self, reason: str) -> None:
        self._failure = reason
        if self._failure_log.allow(reason):
            log.error("sightd goes on, but a restart will lose waiting events, counts and switches: %s", reason)
