"""A Debian 13 system with systemd, libcamera, picamera2 and sightd's requirements, and what it takes to boot it.

The folder holds `root` and `nspawn` for a container, and `root.img`, `vmlinuz` and `initrd` for a virtual machine.
"""

import hashlib
import lzma
import os
import platform
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.rigs.support.cache import RIGS, made_once
from tests.rigs.support.debian import KEYRING, mirror
from tests.support.building import pip, run
from tests.support.needs import ROOT, program

_PACKAGES = (
    *("systemd", "systemd-sysv", "udev", "dbus", "kmod", "procps", "busybox-static", "v4l-utils"),
    *("python3", "python3-prctl", "python3-libcamera/trixie-backports", "libcamera-ipa/trixie-backports"),
)
# picamera2 itself is installed without its requirements, two of which would need a compiler.
_PICAMERA2 = ("picamera2==0.3.38", "PiDNG")
_PICAMERA2_NEEDS = ("piexif", "simplejpeg", "libarchive-c", "jsonschema", "OpenEXR")
_SITE_PACKAGES = "usr/local/lib/python3.13/dist-packages"
_BOOT_MODULES = ("virtio_blk", "ext4", "9p", "9pnet_virtio")
# The kernel is only unpacked, since installing it would build an initrd with every driver.
_FETCH_KERNEL = """cd "$1/.." && export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" && apt-get -o APT::Sandbox::User=root \
download -qq $(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ {print $2}')"""


def debian13() -> Path:
    if platform.machine() != "x86_64" or os.geteuid():
        pytest.skip("needs x86-64 and root")
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    recipe = repr((_PACKAGES, _PICAMERA2, _PICAMERA2_NEEDS, _BOOT_MODULES, requirements))
    folder = RIGS / f"debian13-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    return made_once(folder, lambda partial: _build(partial, requirements))


def _build(folder: Path, requirements: list[str]) -> None:
    root = folder / "root"
    folder.mkdir()
    run(
        *(program("unshare"), "--mount", program("mmdebstrap"), "--quiet", "--variant=apt", KEYRING),
        *(f"--dpkgopt=path-exclude=/usr/share/{unused}/*" for unused in ("doc", "man", "locale")),
        *("--dpkgopt=force-unsafe-io", f"--include={','.join(_PACKAGES)}", f"--customize-hook={_FETCH_KERNEL}"),
        *("trixie", root, *(f"deb {mirror()} {suite} main" for suite in ("trixie", "trixie-backports"))),
    )
    _add_python_packages(root, requirements)
    _add_kernel(folder, root)
    run("chroot", root, "systemd-machine-id-setup")
    run(program("mke2fs"), "-q", "-t", "ext4", "-d", root, folder / "root.img", "2G")
    _unpack_nspawn(folder / "nspawn")


def _add_python_packages(root: Path, requirements: list[str]) -> None:
    install = ("install", "--quiet", "--no-compile", "--python-version=3.13", "--target", root / _SITE_PACKAGES)
    pip(*install, "--only-binary=:all:", *requirements, *_PICAMERA2_NEEDS)
    pip(*install, "--no-deps", *_PICAMERA2)
    # Under emulation, compiling at each import would take minutes.
    run("chroot", root, "python3", "-m", "compileall", "-q", "-j2", "-x", "/tests?/", f"/{_SITE_PACKAGES}")


def _add_kernel(folder: Path, root: Path) -> None:
    (package,), unpacked = folder.glob("linux-image-*.deb"), folder / "kernel"
    run("dpkg", "--extract", package, unpacked)
    (modules,) = (unpacked / "usr/lib/modules").iterdir()
    release = modules.name
    (unpacked / f"boot/vmlinuz-{release}").rename(folder / "vmlinuz")
    for unused in (
        "sound",
        "net/netfilter",
        *(f"drivers/{driver}" for driver in ("gpu", "net", "scsi", "infiniband", "iio")),
    ):
        shutil.rmtree(modules / "kernel" / unused)
    (root / "usr/lib/modules").mkdir(exist_ok=True)
    modules.rename(root / "usr/lib/modules" / release)
    run("chroot", root, "depmod", release)
    _write_initrd(folder, root, release)
    shutil.rmtree(unpacked)
    package.unlink()


def _write_initrd(folder: Path, root: Path, release: str) -> None:
    """It mounts the disk and the folder that the host shares."""
    staging = folder / "initrd.d"
    for name in ("dev", "new"):
        (staging / name).mkdir(parents=True)
    shutil.copy(root / "usr/bin/busybox", staging)
    steps, _ = run("chroot", root, "modprobe", "--set-version", release, "--all", "--show-depends", *_BOOT_MODULES)
    modules = dict.fromkeys(Path(step.split()[1]) for step in steps.splitlines() if step.startswith("insmod"))
    for module in modules:
        (staging / module.stem).write_bytes(lzma.decompress((root / module.relative_to("/")).read_bytes()))
    script = (
        "#!/busybox sh",
        "/busybox mount -t devtmpfs dev /dev",
        *(f"/busybox insmod /{module.stem} 2>/dev/null" for module in modules),
        "/busybox mount -t ext4 /dev/vda /new",
        "/busybox mount -t 9p -o trans=virtio,msize=512000 shared /new/mnt",
        "exec /busybox switch_root /new /bin/sh /mnt/init",
    )
    (staging / "init").write_text("\n".join(script) + "\n")
    (staging / "init").chmod(0o755)
    run("sh", "-c", "find . | ./busybox cpio -o -H newc > ../initrd", cwd=staging)
    shutil.rmtree(staging)


def _unpack_nspawn(folder: Path) -> None:
    """Installing it could upgrade the host's systemd."""
    folder.mkdir()
    run("apt-get", "-o", "APT::Sandbox::User=root", "download", "systemd-container", "libsystemd-shared", cwd=folder)
    for package in list(folder.glob("*.deb")):
        run("dpkg", "--extract", package, folder)
        package.unlink()
