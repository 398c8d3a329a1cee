"""Unpacks Debian's packages into a folder. Nothing is installed on the host, and nothing in them is run."""

from pathlib import Path

from tests.support.building import run


def unpack_debian(root: Path, suite: str, architecture: str, *packages: str) -> None:
    """With all that they depend on, from the host's own mirror."""
    mirrors, _ = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian")
    assert mirrors, "apt knows no Debian mirror; run apt-get update"
    run(
        *("mmdebstrap", "--quiet", "--variant=extract", f"--architectures={architecture}"),
        *(f"--include={','.join(packages)}", "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg"),
        *(suite, root, f"deb {mirrors.split()[0]} {suite} main"),
    )
