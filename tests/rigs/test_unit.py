"""The units as this machine's systemd judges them, which on Debian 12 is 252."""

import platform
import sys
import zipfile
from pathlib import Path

import pytest

from sightd.daemon.tools.service.installer import units_for
from tests.support.building import run
from tests.support.needs import ROOT, program

pytestmark = pytest.mark.rig

NAMES = ("sightd.service", "sightd.socket")


def shipped(_):
    programs = str(Path(sys.executable).parent)
    return {name: (ROOT / "systemd" / name).read_text().replace("/opt/sightd/bin", programs) for name in NAMES}


def installed(folder):
    (config := folder / "5% of $HOME.yaml").write_text(
        "cameras: {door: {source: 'demo:photos'}}\n"
        "outputs: {socket:, history: {path: /srv/5% more/h.db}, snapshots: {path: seen}}"
    )
    config.chmod(0o644)
    return units_for(config, folder)


@pytest.mark.parametrize("units", [shipped, installed])
def test_systemd_accepts_the_units_and_rates_them_as_hardened(units, tmp_path):
    analyse = program("systemd-analyze")
    for name, text in units(tmp_path).items():
        (tmp_path / name).write_text(text)
    service, socket = (tmp_path / name for name in NAMES)
    # Without the flag, a misspelt key still exits 0.
    assert run(analyse, "verify", "--recursive-errors=no", service, socket) == ("", "")
    assert "OK" in run(analyse, "security", "--offline=true", "--threshold=30", service)[0].splitlines()[-1]


def test_the_units_are_in_the_wheel(wheels):
    with zipfile.ZipFile(wheels[platform.machine()]) as wheel:
        for name in NAMES:
            assert wheel.read(f"sightd/systemd/{name}") == (ROOT / "systemd" / name).read_bytes()
