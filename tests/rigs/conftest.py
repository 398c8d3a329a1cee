import pytest

from tests.support.building import copy_project, run
from tests.support.needs import program


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """What `make wheels` builds in a fresh copy, by machine."""
    machines = "x86_64", "aarch64"
    for machine in machines:
        program(f"{machine}-linux-gnu-gcc")
    project = copy_project(tmp_path_factory.mktemp("wheels") / "project")
    run(program("make"), "wheels", cwd=project, CFLAGS="-Werror", MAKEFLAGS="")
    return {machine: next(project.glob(f"dist/sightd-*-cp311-abi3-linux_{machine}.whl")) for machine in machines}
