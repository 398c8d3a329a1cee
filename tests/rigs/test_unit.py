import sys
from pathlib import Path

import pytest

from tests.support.building import run
from tests.support.needs import ROOT, program

pytestmark = pytest.mark.rig


def test_systemd_accepts_the_unit_and_rates_it_as_hardened(tmp_path):
    unit, analyse = tmp_path / "sightd.service", program("systemd-analyze")
    unit.write_text(
        (ROOT / "systemd/sightd.service").read_text().replace("/opt/sightd/bin", str(Path(sys.executable).parent))
    )
    # Without the flag, a misspelt key still exits 0.
    assert run(analyse, "verify", "--recursive-errors=no", unit) == ("", "")
    assert "OK" in run(analyse, "security", "--offline=true", "--threshold=30", unit)[0].splitlines()[-1]
