"""Ratios, tables and the machine's description."""

import os
import platform
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Ratio:
    median: float
    low: float
    high: float

    @classmethod
    def by_round(cls, numerators: Sequence[float], denominators: Sequence[float]) -> Self:
        """Times from one round are close together, so the machine's drift cancels in their ratio."""
        ratios = [above / below for above, below in zip(numerators, denominators, strict=True)]
        return cls(statistics.median(ratios), min(ratios), max(ratios))

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.low:.2f} to {self.high:.2f})"


class OtherLoad:
    """How much of our CPUs went elsewhere. It hurts engines with spinning barriers most, and so flatters sightd."""

    def __init__(self) -> None:
        self._start = self._ticks()

    def share(self) -> float:
        """Since this was made. Child processes count as ours once they have ended."""
        elsewhere, total = (now - then for now, then in zip(self._ticks(), self._start, strict=True))
        return max(0, elsewhere / total)

    @staticmethod
    def _ticks() -> tuple[float, float]:
        ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
        # Guest time, in the columns after these, is already part of user time.
        rows = [[int(ticks) for ticks in fields[:8]] for name, *fields in lines if name in ours]
        total, idle = sum(map(sum, rows)), sum(row[3] + row[4] for row in rows)
        return total - idle - sum(os.times()[:4]) * os.sysconf("SC_CLK_TCK"), total


def print_heading(*columns: str) -> None:
    print_row(columns)
    print("|---" * len(columns) + "|")


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def describe_machine() -> str:
    # An Arm kernel names no CPU model, but its device tree names the board.
    board = Path("/proc/device-tree/model")
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = board.read_text().rstrip("\0") if board.exists() else next(iter(names), "unnamed CPU")
    return f"{name}, {platform.machine()}, {len(os.sched_getaffinity(0))} CPUs"
