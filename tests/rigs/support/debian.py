"""Puts Debian's packages into a folder. Nothing is installed on the host."""

from pathlib import Path

from tests.support.building import run

KEYRING = "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg"


def mirror() -> str:
    """The host's own."""
    mirrors, _ = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian")
    assert mirrors, "apt knows no Debian mirror; run apt-get update"
    return mirrors.split()[0]


def unpack_debian(root: Path, suite: str, architecture: str, *packages: str) -> None:
    """With all that they depend on. Nothing in them is run."""
    run(
        *("mmdebstrap", "--quiet", "--variant=extract", f"--architectures={architecture}"),
        *(f"--include={','.join(packages)}", KEYRING),
        *(suite, root, f"deb {mirror()} {suite} main"),
    )
