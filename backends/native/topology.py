"""Finds how many threads this process can keep busy, and on which CPUs. `root` holds /sys and /proc."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# Little cores have at most about 0.6 of a big one's capacity. Boost and binning separate like cores by far less.
_MIN_TIER_RATIO = 1.4


def default_threads(root: Path = Path("/")) -> int:
    """Returns the number of big cores that this thread may use, within the cgroup's CPU quota."""
    cores = len(_big_cpus(os.sched_getaffinity(0), root))
    # Round down: a cgroup that overspends is frozen until its next period, with capture and outputs.
    return max(1, min([cores, *(int(quota) for quota in _quotas(root))]))


def preferred_cpus(threads: int, root: Path = Path("/")) -> tuple[int, ...] | None:
    """Returns all allowed big cores, so that the kernel can still balance the threads among them.

    Returns None if every allowed core is big, or if there are fewer big ones than threads.
    """
    allowed = os.sched_getaffinity(0)
    big = _big_cpus(allowed, root)
    return tuple(sorted(big)) if threads <= len(big) < len(allowed) else None


def _big_cpus(allowed: set[int], root: Path) -> set[int]:
    """Splits the cores at the widest gap in capacity, which puts a middle tier with the nearer one."""
    capacities = _capacities(root)
    if not allowed <= capacities.keys():
        return allowed
    steps = [(upper / lower, upper) for lower, upper in itertools.pairwise(sorted(capacities.values()))]
    ratio, min_big_capacity = max(steps, default=(1, 0))
    if ratio < _MIN_TIER_RATIO:
        return allowed
    return {cpu for cpu in allowed if capacities[cpu] >= min_big_capacity} or allowed


def _capacities(root: Path) -> dict[int, int]:
    """Reads the scheduler's rating of each CPU, since the clock alone does not tell an A55 from an A76."""
    return {
        int(name[1]): capacity
        for folder in root.glob("sys/devices/system/cpu/cpu*")
        if (name := re.fullmatch(r"cpu([0-9]+)", folder.name))
        and (capacity := _positive(_read(folder / "cpu_capacity")))
    }


def _quotas(root: Path) -> Iterator[float]:
    """Yields each quota on this process, in CPUs. No quota is written `max` in cgroup v2 and -1 in v1."""
    for folder in _cgroup_folders(root):
        unified = _read(folder / "cpu.max").split()
        legacy = [_read(folder / "cpu.cfs_quota_us"), _read(folder / "cpu.cfs_period_us")]
        for fields in unified, legacy:
            if len(fields) == 2 and (quota := _positive(fields[0])) and (period := _positive(fields[1])):
                yield quota / period


def _cgroup_folders(root: Path) -> Iterator[Path]:
    """Yields the folders of this process's cgroup and its ancestors, as far up as they are mounted."""
    for controller, mounted_group, mount_point in _cgroup_mounts(root):
        for controllers, path in re.findall(r"^\d+:([^:\n]*):(/.*)$", _read(root / "proc/self/cgroup"), re.MULTILINE):
            group = PurePosixPath(path)
            # A cgroup outside this process's namespace is shown as a path through "..".
            if controller in controllers.split(",") and group.is_relative_to(mounted_group) and ".." not in group.parts:
                inside = group.relative_to(mounted_group)
                yield from (root / mount_point.lstrip("/") / folder for folder in (inside, *inside.parents))


def _cgroup_mounts(root: Path) -> Iterator[tuple[str, str, str]]:
    """Yields each mount's controller (as in /proc/self/cgroup, so "" for v2), its cgroup and its mount point."""
    mounts = _read(root / "proc/self/mountinfo")
    for group, point, kind, options in re.findall(r"(?m)^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S* (\S+)$", mounts):
        if kind == "cgroup2" or "cpu" in options.split(","):
            yield "" if kind == "cgroup2" else "cpu", _unescaped(group), _unescaped(point)


def _unescaped(path: str) -> str:
    """mountinfo writes blanks and backslashes in octal, and systemd's unit names often hold a backslash."""
    return re.sub(r"\\(040|011|012|134)", lambda code: chr(int(code[1], 8)), path)


def _positive(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[1-9][0-9]{0,19}", text) else None


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
