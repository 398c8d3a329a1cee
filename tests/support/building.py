"""Builds and installs the project as a user would, away from the checkout."""

import os
import shutil
import subprocess
import sys

from tests.support.needs import ROOT

TIMEOUT_SECONDS = 1500

_NOT_SOURCE = shutil.ignore_patterns(".*", "build", "dist", "__pycache__", "*.so", "_declarations.py", "*.egg-info")


def run(*command, cwd=None, status=0, timeout=TIMEOUT_SECONDS, **environment):
    """Standard output and standard error of a command that must end with this status."""
    environment = os.environ | environment
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == status, f"{command}\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    return done.stdout, done.stderr


def require_programs(*names):
    """For a command, which cannot skip as a test does."""
    if missing := [name for name in names if not shutil.which(name)]:
        raise SystemExit(f"this needs {', '.join(missing)}; .ci/run names the Debian packages")


def copy_project(folder):
    return shutil.copytree(ROOT, folder, symlinks=True, ignore=_NOT_SOURCE)


def pip(*arguments, **environment):
    return run(sys.executable, "-m", "pip", *arguments, **environment)


def build_wheel(folder, *options, **environment):
    pip("wheel", "--no-deps", "--wheel-dir", folder, *options, copy_project(folder / "project"), **environment)
    (wheel,) = folder.glob("*.whl")
    return wheel
