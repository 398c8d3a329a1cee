"""Runs in a guest as root: each N.sh that the host puts in /mnt/jobs is run, and answered with N.json."""

import itertools
import json
import subprocess
import time
from pathlib import Path

for number in itertools.count():
    script = Path(f"/mnt/jobs/{number}.sh")
    while not script.exists():
        time.sleep(0.1)
    done = subprocess.run(["bash", "-euc", script.read_text()], capture_output=True, text=True, errors="replace")
    script.with_suffix(".part").write_text(json.dumps([done.returncode, done.stdout, done.stderr]))
    script.with_suffix(".part").rename(script.with_suffix(".json"))
