"""The real daemon's page, and a browser's visit to it."""

import contextlib

from tests.support.daemon import running_daemon
from tests.support.toy import scene, write_toy_model, write_video

ODD = '<img src=x>/"é" #1'
PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}


@contextlib.contextmanager
def site(folder, port, cameras, **web):
    """Each camera sees a red square that stands still."""
    model = write_toy_model(folder / "toy")
    video = write_video(folder / "red.mp4", [scene()] * 20, rate=10)
    cameras = {name: {"source": video, "loop": True, "fps": 5, **more} for name, more in cameras.items()}
    outputs = {"socket": {"path": "s.sock"}, "web": {"port": port, **web}, "history": {"path": "history.db"}}
    outputs["snapshots"] = {"path": "pictures"}
    with running_daemon(folder, model, cameras, backend="numpy", outputs=outputs) as daemon:
        daemon.expect("detections")
        yield daemon


@contextlib.contextmanager
def visiting(browser, **settings):
    """Fails if a script does, or if the page asks for what its policy forbids."""
    faults = []
    with browser.new_context(**settings) as context:
        context.on("weberror", lambda event: faults.append(event.error))
        context.on("console", lambda entry: "Content Security Policy" in entry.text and faults.append(entry.text))
        yield context
    assert not faults
