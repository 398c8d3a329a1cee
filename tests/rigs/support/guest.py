"""Boots Debian 13 with this checkout's sightd, in a container or a virtual machine.

A guest has no network but its loopback, shares one folder with the host as /mnt, and forgets its changes.
"""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import time
from importlib.metadata import distribution
from pathlib import Path

from tests.rigs.support.debian13 import debian13
from tests.support.building import run
from tests.support.needs import ROOT, native, program

DEADLINE_SECONDS = 240
HOME = "/home/pi"
VENV = f"{HOME}/my 100% $venv"
PYTHON = f"'{VENV}/bin/python'"
"""As a shell reads it."""

# None is of use here, and under emulation each takes seconds.
_MASKED = (
    *("ldconfig", "modprobe@drm", "modprobe@fuse", "modprobe@configfs", "modprobe@efi_pstore"),
    *(f"systemd-{name}" for name in ("hwdb-update", "journal-catalog-update", "udev-trigger", "firstboot", "sysusers")),
    *(f"systemd-{name}" for name in ("update-done", "binfmt", "random-seed", "journal-flush", "machine-id-commit")),
)
_BOOT_OPTIONS = (
    "systemd.unit=agent.service",
    "systemd.show_status=0",
    *(f"systemd.mask={name}.service" for name in _MASKED),
)
_INIT = """
printf '[Unit]\\nWants=basic.target dbus.socket\\nAfter=basic.target\\n[Service]\\nExecStart=python3 /mnt/agent.py\\n' \
    > /etc/systemd/system/agent.service
exec /sbin/init "$@"
"""
# In namespaces of its own, so the mounts end with it.
_CONTAIN = """
mount -t cgroup2 none /sys/fs/cgroup
mount -t tmpfs none /run
mkdir /run/upper /run/work /run/root
mount -t overlay -o "lowerdir=$0/root,upperdir=/run/upper,workdir=/run/work" none /run/root
LD_LIBRARY_PATH="$0/nspawn/usr/lib/x86_64-linux-gnu/systemd" exec "$0/nspawn/usr/bin/systemd-nspawn" "$@"
"""


class Guest:
    def __init__(self, shared: Path, process: subprocess.Popen):
        self.shared, self._process, self._jobs = shared, process, itertools.count()

    def run(self, script: str, status: int = 0) -> str:
        """What a bash script prints. It stops at its first failure, and must end with this status."""
        job = self.shared / f"jobs/{next(self._jobs)}.part"
        job.write_text(script)
        job.rename(job.with_suffix(".sh"))
        answer, deadline = job.with_suffix(".json"), time.monotonic() + DEADLINE_SECONDS
        while not answer.exists():
            is_alive = self._process.poll() is None and time.monotonic() < deadline
            assert is_alive, f"no answer to {script}\n{(self.shared / 'console').read_text(errors='replace')[-4000:]}"
            time.sleep(0.05)
        code, output, errors = json.loads(answer.read_text())
        assert code == status, f"{script}\n{output}\n{errors}\n{self.journal()}"
        return output.strip()

    def wait_for(self, condition: str) -> None:
        self.run(f"until {condition}; do [ $SECONDS -lt {DEADLINE_SECONDS // 2} ]; sleep 0.3; done")

    def show(self, name: str, unit: str = "sightd.service") -> str:
        return self.run(f"systemctl show --value --property={name} {unit}")

    def journal(self) -> str:
        return self.run("journalctl --output=cat --lines=80 --unit='sightd.*' || true")

    def write(self, path: str, text: str) -> None:
        """As an editor does, by replacing the file."""
        (self.shared / "upload").write_text(text)
        self.run(f"install -D -m 644 /mnt/upload '{path}.new'; mv '{path}.new' '{path}'")


@contextlib.contextmanager
def container(shared: Path):
    system = debian13()
    _fill(shared, system)
    with _own_cgroup() as cgroup:
        command = (
            *("sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup),
            *("unshare", "--mount", "--cgroup", "--pid", "--fork", "--mount-proc", "--kill-child"),
            *("sh", "-ec", _CONTAIN, system, "--quiet", "--directory=/run/root", "--register=no", "--keep-unit"),
            *("--private-network", "--link-journal=no", "--console=read-only", f"--bind={shared}:/mnt"),
            *("/bin/sh", "/mnt/init", *_BOOT_OPTIONS),
        )
        with _booted(shared, command) as guest:
            yield guest


@contextlib.contextmanager
def virtual_machine(shared: Path):
    qemu, system = program("qemu-system-x86_64"), debian13()
    _fill(shared, system)
    kernel_options = ("console=ttyS0", "quiet", "rw", "mitigations=off", "panic=-1", "cryptomgr.notests")
    command = (
        *(qemu, "-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "2048", "-nic", "none", "-no-reboot"),
        *("-display", "none", "-vga", "none", "-monitor", "none", "-serial", "stdio"),
        *("-kernel", system / "vmlinuz", "-initrd", system / "initrd"),
        *("-drive", f"file={system}/root.img,format=raw,if=virtio,snapshot=on"),
        *("-virtfs", f"local,path={shared},mount_tag=shared,security_model=none"),
        *("-append", " ".join((*kernel_options, *_BOOT_OPTIONS))),
    )
    with _booted(shared, command) as guest:
        yield guest


@contextlib.contextmanager
def _booted(shared, command):
    with (shared / "console").open("w") as console:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=console, stderr=console)
    try:
        guest = Guest(shared, process)
        guest.run(f"mkdir -m 700 {HOME}; tar -xf /mnt/venv.tar -C {HOME}")
        yield guest
    finally:
        process.kill()
        process.wait()


def _fill(shared, system):
    (shared / "jobs").mkdir()
    (shared / "init").write_text(_INIT)
    shutil.copy(Path(__file__).with_name("guest_agent.py"), shared / "agent.py")
    _pack_venv(shared, system / "root")


def _pack_venv(shared, root):
    """A virtual environment as Raspberry Pi OS has them: in a closed home, and seeing the system's packages."""
    native()
    venv = shared / Path(VENV).name
    packages = venv / "lib/python3.13/site-packages"
    shutil.copytree(ROOT / "src/sightd", packages / "sightd", ignore=shutil.ignore_patterns("__pycache__"))
    (record := packages / "sightd-0.dist-info").mkdir()
    for name in ("METADATA", "entry_points.txt"):
        (record / name).write_text(distribution("sightd").read_text(name))
    (venv / "pyvenv.cfg").write_text("home = /usr/bin\ninclude-system-site-packages = true\n")
    (venv / "bin").mkdir()
    (venv / "bin/python").symlink_to("/usr/bin/python3")
    # The guest's Python compiles it here, at the host's speed.
    libraries = root / "usr/lib/x86_64-linux-gnu"
    python = (libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, root / "usr/bin/python3.13")
    run(*python, "-S", "-m", "compileall", "-q", packages, PYTHONHOME=str(root / "usr"))
    run("tar", "--mode=a+rX", "-cf", "venv.tar", venv.name, cwd=shared)
    shutil.rmtree(venv)


@contextlib.contextmanager
def _own_cgroup():
    """A new one below this process's. The container's systemd makes more inside it."""
    mount = run("findmnt", "--noheadings", "--list", "--types=cgroup2", "--output=TARGET")[0].split()[0]
    (ours,) = (line[3:] for line in Path("/proc/self/cgroup").read_text().splitlines() if line.startswith("0::"))
    cgroup = Path(f"{mount}{ours}") / f"sightd-rig-{os.getpid()}"
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while "populated 1" in (cgroup / "cgroup.events").read_text() and time.monotonic() < deadline:
            time.sleep(0.05)
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)
