"""Thread counts and CPU choice, on fake /sys and /proc trees."""

import os

import pytest

from sightd.backends.native.topology import default_threads, preferred_cpus

PI = [1024] * 4
RK3588 = [414] * 4 + [1002] * 2 + [1024] * 2
RK3399 = [381] * 4 + [1024] * 2
THREE_TIERS = [160] * 4 + [498] * 2 + [1024] * 2
SERVICE = "/system.slice/sightd.service"
UNIFIED_MOUNT = "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def build(capacities, files=(), allowed=None):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(allowed or range(len(capacities))))
        cpus = {f"sys/devices/system/cpu/cpu{cpu}/cpu_capacity": capacity for cpu, capacity in enumerate(capacities)}
        for name, text in {**cpus, **dict(files)}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if text is not None:
                (tmp_path / name).write_text(f"{text}\n", "latin-1")
        return tmp_path

    return build


def clocks(megahertz):
    return {
        f"sys/devices/system/cpu/cpu{cpu}/cpufreq/cpuinfo_max_freq": speed * 1000 for cpu, speed in enumerate(megahertz)
    }


def unified(limits, group=SERVICE):
    files = {f"sys/fs/cgroup{folder}/cpu.max": limit for folder, limit in limits.items()}
    return {"proc/self/cgroup": f"0::{group}", "proc/self/mountinfo": UNIFIED_MOUNT, **files}


@pytest.mark.parametrize(
    ("capacities", "megahertz"),
    [
        pytest.param(PI, [1800] * 4, id="pi4"),
        pytest.param(PI, [2400] * 4, id="pi5"),
        pytest.param([1024], [1000], id="one-core"),
        pytest.param([801] * 4 + [1024] * 4, [1800] * 4 + [2300] * 4, id="one-design-at-two-clocks"),
        pytest.param([1024, 1024, 962, 886] * 2, [5100, 5100, 4790, 4410] * 2, id="x86-smt-and-rated-boost"),
        pytest.param([None] * 8, [5300, 5100, 5100, 5100] * 2, id="x86-smt-and-unrated-boost"),
    ],
)
def test_cores_that_are_alike_are_all_used_and_none_preferred(machine, capacities, megahertz):
    root = machine(capacities, clocks(megahertz))
    assert default_threads(root) == len(capacities)
    assert preferred_cpus(1, root) is None


@pytest.mark.parametrize(
    ("capacities", "allowed", "big"),
    [
        pytest.param(RK3588, None, (4, 5, 6, 7), id="rk3588"),
        pytest.param(RK3588, {0, 1, 5, 6}, (5, 6), id="rk3588-masked"),
        pytest.param(RK3399, None, (4, 5), id="rk3399"),
        pytest.param(THREE_TIERS, None, (4, 5, 6, 7), id="three-tiers"),
        pytest.param([280] * 3 + [855] * 4 + [1024], None, (3, 4, 5, 6, 7), id="one-prime-core"),
        pytest.param([1024, 279, 279] + [866] * 9, None, (0, *range(3, 12)), id="big-cores-first-and-last"),
    ],
)
def test_big_cores_are_preferred_while_there_are_enough(machine, capacities, allowed, big):
    root = machine(capacities, allowed=allowed)
    assert default_threads(root) == len(big)
    assert preferred_cpus(1, root) == preferred_cpus(len(big), root) == big
    assert preferred_cpus(len(big) + 1, root) is None


@pytest.mark.parametrize(
    ("capacities", "allowed"), [(RK3588, {0, 1, 2}), (RK3588, {4, 7}), (THREE_TIERS, {4, 5, 6}), (PI, {3})]
)
def test_an_affinity_mask_with_one_kind_of_core_is_used_whole(machine, capacities, allowed):
    root = machine(capacities, allowed=allowed)
    assert (default_threads(root), preferred_cpus(1, root)) == (len(allowed), None)


@pytest.mark.parametrize("junk", [None, "", "0", "-1", "fast", "\xff\xfe", pytest.param("9" * 5000, id="long")])
def test_a_core_without_a_rating_leaves_all_alike(machine, junk):
    root = machine([*RK3399[:-1], junk])
    assert (default_threads(root), preferred_cpus(1, root)) == (6, None)


def test_without_sys_and_proc_the_mask_decides(machine):
    root = machine([], allowed={0, 2, 5})
    assert (default_threads(root), preferred_cpus(1, root)) == (3, None)


@pytest.mark.parametrize(
    ("limit", "threads"),
    [
        ("max 100000", 4),
        ("800000 100000", 4),
        ("200000 100000", 2),
        ("250000 100000", 2),
        ("30000 10000", 3),
        ("20000 100000", 1),
        *((junk, 4) for junk in ("", "200000", "200000 0", "two cpus", "1 2 3", "\xff")),
    ],
)
def test_the_quota_caps_the_threads_and_leaves_the_preference(machine, limit, threads):
    root = machine(RK3588, unified({SERVICE: limit}))
    assert (default_threads(root), preferred_cpus(threads, root)) == (threads, (4, 5, 6, 7))


@pytest.mark.parametrize("tightest", ["", "/system.slice", SERVICE])
def test_the_lowest_quota_of_a_cgroups_ancestors_applies_and_not_a_siblings(machine, tightest):
    limits = {"/system.slice": "300000 100000", "/user.slice": "100000 100000", tightest: "200000 100000"}
    assert default_threads(machine(PI, unified(limits))) == 2


def test_a_containers_own_namespace_has_its_limit_at_the_top(machine):
    assert default_threads(machine(PI, unified({"": "200000 100000"}, "/"))) == 2
    assert default_threads(machine(PI, unified({"": "200000 100000"}, "/../elsewhere"))) == 4


@pytest.mark.parametrize(("quota", "threads"), [(-1, 4), (300000, 3), ("junk", 4)])
@pytest.mark.parametrize(
    ("mounted", "folder"), [("/", r"/machine.slice/a\x2db"), ("/", "/machine.slice"), (r"/machine.slice/a\134x2db", "")]
)
def test_cgroup_v1_beside_an_empty_v2(machine, mounted, folder, quota, threads):
    files = {
        "proc/self/cgroup": "5:cpuset:/other\n4:cpu,cpuacct:/machine.slice/a\\x2db\n0::/",
        "proc/self/mountinfo": "30 25 0:26 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
        "31 25 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        f"32 25 0:28 {mounted} /sys/fs/cgroup/cpu,cpuacct ro master:11 - cgroup cgroup rw,cpu,cpuacct",
        f"sys/fs/cgroup/cpu,cpuacct{folder}/cpu.cfs_quota_us": quota,
        f"sys/fs/cgroup/cpu,cpuacct{folder}/cpu.cfs_period_us": 100000,
        "sys/fs/cgroup/cpu,cpuacct/other/cpu.cfs_quota_us": 100000,
        "sys/fs/cgroup/cpu,cpuacct/other/cpu.cfs_period_us": 100000,
    }
    assert default_threads(machine(PI, files)) == threads


@pytest.mark.parametrize("name", ["proc/self/cgroup", "proc/self/mountinfo"])
def test_a_junk_list_of_cgroups_or_mounts_sets_no_limit(machine, name):
    assert default_threads(machine(PI, {**unified({SERVICE: "100000 100000"}), name: "\xff - cgroup2\n::\n"})) == 4


def test_this_machines_answers_lie_within_its_mask():
    allowed = os.sched_getaffinity(0)
    assert 1 <= default_threads() <= len(allowed)
    assert set(preferred_cpus(1) or allowed) <= allowed
