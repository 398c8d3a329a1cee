"""Builds and installs the project as a user would, away from the checkout."""

import os
import shutil
import subprocess
import sys

from tests.support.needs import ROOT

_NOT_SOURCE = shutil.ignore_patterns(".*", "build", "dist", "__pycache__", "*.so", "*.egg-info")


def run(*command, cwd=None, **environment):
    """Standard output and standard error of a command that must succeed."""
    done = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=1500)
    assert done.returncode == 0, f"{command}\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    return done.stdout, done.stderr


def copy_project(folder):
    return shutil.copytree(ROOT, folder, symlinks=True, ignore=_NOT_SOURCE)


def pip(*arguments, **environment):
    return run(sys.executable, "-m", "pip", *arguments, **environment)


def build_wheel(folder, **environment):
    pip("wheel", "--no-deps", "--wheel-dir", folder, copy_project(folder / "project"), **environment)
    (wheel,) = folder.glob("*.whl")
    return wheel
