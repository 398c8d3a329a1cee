"""Each way to install gives a package that detects, with nothing from the checkout or the dev extra."""

import subprocess
import sys

import pytest
from PIL import Image

from tests.support.building import copy_project, run
from tests.support.daemon import running_daemon
from tests.support.needs import program
from tests.support.toy import cell_box, scene, seen

pytestmark = pytest.mark.rig


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def from_clone(project):
    return project


def from_wheel(project):
    # `build` makes the wheel from the sdist, so this covers both.
    run(sys.executable, "-m", "build", project)
    (wheel,) = (project / "dist").glob("sightd-*-cp311-abi3-*.whl")
    return wheel


def from_git_url(project):
    git = program("git"), "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.org"
    for command in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run(*git, *command)
    return f"git+{project.as_uri()}"


def install_and_detect(environment, requirement, folder, model, **variables):
    subprocess.run([environment / "pip", "uninstall", "--yes", "--quiet", "sightd"], check=True)
    run(environment / "pip", "install", requirement, **variables)
    Image.fromarray(scene()).save(folder / "red.png")
    with running_daemon(folder, model, {"door": {"source": "red.png"}}, command=[environment / "sightd"]) as daemon:
        backend = daemon.expect("hello")["backend"]
        assert seen(daemon.expect("detections")) == [("red", cell_box())]
    return backend, daemon.log


@pytest.mark.parametrize("way", [from_clone, from_wheel, from_git_url])
def test_an_install_runs_on_native_kernels(way, environment, tmp_path, toy_model):
    program("cc")
    backend, log = install_and_detect(environment, way(copy_project(tmp_path / "project")), tmp_path, toy_model)
    assert backend in ("avx2", "neon", "portable")
    assert "warning" not in log


def test_without_a_compiler_it_installs_runs_on_numpy_and_says_why(environment, tmp_path, toy_model):
    project = copy_project(tmp_path / "project")
    backend, log = install_and_detect(environment, project, tmp_path, toy_model, CC=str(tmp_path / "no-such-cc"))
    assert backend == "numpy"
    assert "much slower" in log
    assert "no C compiler" in log
