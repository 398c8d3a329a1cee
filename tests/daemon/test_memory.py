"""What keeps the daemon small. The megabytes themselves are in benchmarks/cameras.py."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.harness.daemon import Daemon
from sightd.core.errors import ConfigError
from sightd.daemon.ipc.fork import call_in_fork
from tests.support.daemon import running_daemon
from tests.support.toy import scene, write_video

MODEL_READERS = "sightd.models.autodetect.complete sightd.graph.darknet sightd.graph.ncnn.writer onnx"
IN_NO_WORKER = "asyncio hashlib importlib.metadata numpy.ma pydantic ssl yaml"


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("cli.main", "numpy"),
        ("daemon.supervisor", f"av cffi _cffi_backend numpy.ma pydantic sightd.graph.ncnn.reader {MODEL_READERS}"),
        ("daemon.inference.worker", f"{IN_NO_WORKER} av {MODEL_READERS}"),
        (
            "daemon.cameras.worker",
            f"{IN_NO_WORKER} cffi _cffi_backend PIL sightd.graph sightd.daemon.cameras.clips.writer",
        ),
    ],
    ids=lambda text: text.split()[0],
)
def test_each_process_imports_only_what_it_needs(module, absent):
    # Before version 2, NumPy itself imports some of them.
    first = "import sys" if module == "cli.main" else "import sys, numpy"
    script = f"{first}; before = set(sys.modules); import sightd.{module}; print(*set(sys.modules) - before)"
    imported = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert not set(imported) & set(absent.split())


def test_a_running_daemon_has_each_large_library_in_one_process_at_most(tmp_path_factory, toy_model):
    folder = tmp_path_factory.mktemp("m")
    write_video(folder / "door.mp4", [scene()] * 6, rate=30)
    with running_daemon(folder, toy_model, {"door": {"source": "door.mp4", "loop": True}}) as daemon:
        daemon.expect("event", phase="start")
        libraries = {
            Path(f"/proc/{pid}/cmdline").read_text().split("\0")[3]: set(
                re.findall(r"libavcodec|pydantic_core", Path(f"/proc/{pid}/maps").read_text())
            )
            for pid in Daemon(daemon.process.pid, folder).family()
        }
    assert {process: names for process, names in libraries.items() if names} == {
        "sightd.daemon.cameras.worker": {"libavcodec"}
    }


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_fork_gives_its_result_or_its_error_and_leaves_the_rest_to_its_parent():
    def refuse():
        raise ConfigError(f"refused in {os.getpid()}")

    assert call_in_fork(os.getppid) == os.getpid()
    with pytest.raises(ConfigError, match=rf"refused in (?!{os.getpid()}$)"):
        call_in_fork(refuse)
    assert call_in_fork(lambda: (os.getpid(), refuse)) == (os.getpid(), refuse)
    with pytest.raises(ZeroDivisionError):
        call_in_fork(lambda: 1 / 0)
