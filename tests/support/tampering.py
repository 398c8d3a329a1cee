"""A slow model, a load that hangs and a wall clock that jumps, in every process of a daemon. Files switch them."""

_SITECUSTOMIZE = """
import sys, time
from pathlib import Path

def setting(name):
    path = Path({folder!r}, name)
    return float(path.read_text()) if path.exists() else 0.0

real_time = time.time
time.time = lambda: real_time() + setting("clock_step")

if "sightd.daemon.inference.worker" in sys.orig_argv:
    from sightd.models.frame_detector import FrameDetector

    def delayed(method, name):
        def run(*arguments, **named):
            Path({folder!r}, "in_" + name).touch()
            time.sleep(setting(name))
            return method(*arguments, **named)
        return run

    FrameDetector.__init__ = delayed(FrameDetector.__init__, "load_seconds")
    FrameDetector.run = delayed(FrameDetector.run, "frame_seconds")
"""


class Tampering:
    def __init__(self, folder, monkeypatch):
        self.folder = folder
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(folder=str(folder)))
        monkeypatch.setenv("PYTHONPATH", str(folder))

    def set(self, name, value):
        """`frame_seconds`, `load_seconds` or `clock_step`. Whole or not at all, as a worker may be reading."""
        (self.folder / f"in_{name}").unlink(missing_ok=True)
        (self.folder / "new").write_text(str(value))
        (self.folder / "new").replace(self.folder / name)

    def has_struck(self, name):
        return (self.folder / f"in_{name}").exists()
