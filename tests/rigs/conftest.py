from fnmatch import fnmatch

import pytest

from tests.rigs.support.cache import made_once
from tests.support.building import copy_project, run
from tests.support.daemon import DEADLINE
from tests.support.needs import program

# The longest first, so that no process is left to finish one alone. Files whose tests have deadlines are not named,
# and so come after those that keep several cores busy.
FIRST_FILES = (
    "*/test_virtual_cameras.py",
    "*opencl*",
    "*/test_sanitizers.py",
    "*/test_neon.py",
    "*/test_install.py",
    "*/test_avx512.py",
)


def pytest_collection_modifyitems(items):
    def rank(item):
        patterns = FIRST_FILES if item.get_closest_marker("rig") else ()
        file = item.nodeid.split("::")[0]
        return next((place for place, pattern in enumerate(patterns) if fnmatch(file, pattern)), len(FIRST_FILES))

    items.sort(key=rank)


@pytest.fixture(scope="session")
def wheels(tmp_path_factory, worker_id):
    """What `make wheels` builds in a fresh copy, by machine."""
    machines = "x86_64", "aarch64"
    for machine in machines:
        program(f"{machine}-linux-gnu-gcc")

    def build(folder):
        run(program("make"), "wheels", cwd=copy_project(folder), CFLAGS="-Werror", MAKEFLAGS="")

    # Each process of a run has its temporary folder inside that of the run.
    own = tmp_path_factory.getbasetemp()
    project = made_once((own if worker_id == "master" else own.parent) / "wheels", build)
    return {machine: next(project.glob(f"dist/sightd-*-cp311-abi3-linux_{machine}.whl")) for machine in machines}


@pytest.fixture(scope="module")
def browser():
    flags = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=[*flags.split(), "--disable-sync"])


@pytest.fixture
def expect():
    expect = pytest.importorskip("playwright.sync_api").expect
    expect.set_options(timeout=1000 * DEADLINE)
    return expect
