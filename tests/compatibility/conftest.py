import shutil
import tomllib
from importlib.metadata import entry_points

import pytest

from tests.compatibility.release import EXAMPLES, RELEASED


@pytest.fixture(autouse=True)
def folder(tmp_path_factory, monkeypatch):
    """The working folder, with a copy of the stored files. Its path is short enough for a socket."""
    folder = tmp_path_factory.mktemp("c")
    # The copies get today's date, so that no picture is ever too old to keep.
    shutil.copytree(RELEASED, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def command(capsys):
    """Runs the `sightd` command in this process. Returns its output, or its errors if it is expected to fail."""
    main = entry_points(group="console_scripts")["sightd"].load()

    def run(*arguments, status=0):
        code, (output, errors) = main([str(argument) for argument in arguments]), capsys.readouterr()
        assert code == status, output + errors
        return errors if status else output

    return run


@pytest.fixture
def example_plugins(folder, monkeypatch):
    """Installs the package of plugins.md as pip would, for the processes that the test starts."""
    project = tomllib.loads(EXAMPLES["plugins.md:6"].text)["project"]
    info = folder / "site/sightd_example-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, targets in project["entry-points"].items():
            print(f"[{group}]", *(f"{name} = {target}" for name, target in targets.items()), sep="\n", file=file)
    (info.parent / "sightd_example.py").write_text(EXAMPLES["plugins.md:21"].text)
    monkeypatch.setenv("PYTHONPATH", str(info.parent), prepend=":")
