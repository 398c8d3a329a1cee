"""Each way to install gives a demo that sees a person, with nothing from the checkout or the dev extra."""

import json
import platform
import re
import sys

import pytest

from tests.support.building import copy_project, run
from tests.support.needs import program

pytestmark = pytest.mark.rig


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def install_and_demo(environment, requirement, folder, **variables):
    run(environment / "pip", "uninstall", "--yes", "sightd")
    run(environment / "pip", "install", requirement, **variables)
    report, log = run(environment / "sightd", "demo", "--seconds=1", "--json", cwd=folder)
    assert json.loads(report)["labels"]["person"]["best"] > 0.5
    return json.loads(report)["backend"], log


def from_clone(project):
    return project


def from_sdist(project):
    run(sys.executable, "-m", "build", "--sdist", project)
    return next(project.glob("dist/*.tar.gz"))


def from_git_url(project):
    git = program("git"), "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.org"
    for command in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run(*git, *command)
    return f"git+{project.as_uri()}"


@pytest.mark.parametrize("way", [from_clone, from_sdist, from_git_url])
def test_an_install_from_source_builds_the_kernels(way, environment, tmp_path):
    program("cc")
    backend, log = install_and_demo(environment, way(copy_project(tmp_path / "project")), tmp_path)
    assert backend in ("avx512", "avx2", "neon", "portable")
    assert "warning" not in log


def test_a_wheel_needs_no_compiler(environment, wheels, tmp_path):
    backend, _ = install_and_demo(environment, wheels[platform.machine()], tmp_path, CC=str(tmp_path / "no-such-cc"))
    assert backend in ("avx512", "avx2", "neon", "portable")


def test_without_a_compiler_it_installs_runs_on_numpy_and_says_why(environment, tmp_path):
    project = copy_project(tmp_path / "project")
    backend, log = install_and_demo(environment, project, tmp_path, CC=str(tmp_path / "no-such-cc"))
    assert backend == "numpy"
    assert "much slower" in log
    assert "no C compiler" in log


def test_make_demo_on_a_fresh_copy(tmp_path):
    project = copy_project(tmp_path / "project")
    report, _ = run(program("make"), "demo", cwd=project, MAKEFLAGS="")
    assert re.search(r"^person: \d+ frames, best", report, re.MULTILINE)
    assert (project / "sightd-demo.jpg").exists()
