"""What clips add to a camera's process, while it records without a pause. It needs mediamtx on the PATH.

Two daemons run at once on the same cameras, one with clips and one without. The video must have people in it.
"""

import argparse
import contextlib
import itertools
import json
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av

from benchmarks.harness.daemon import Daemon, looping, megabytes, running
from benchmarks.harness.report import describe_machine, print_heading, print_row

MAIN_FPS, MAIN_FRAMES = 25, 100
# The ring is full by then.
WARM_UP_SECONDS = 20


def convert(video: Path, target: Path, codec: str, size: tuple[int, int], fps: int, frames: int, **more: Any) -> Path:
    with av.open(video) as source, av.open(target, "w") as container:
        stream = container.add_stream(codec, fps, width=size[0], height=size[1], **more)
        assert isinstance(stream, av.VideoStream)
        for frame in itertools.islice(source.decode(video=0), frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"), "rgb24")))
        container.mux(stream.encode())
    return target


def publish(video: Path, url: str, stop: threading.Event) -> None:
    with av.open(video) as source, av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as container:
        stream, start = container.add_stream_from_template(source.streams.video[0], True), time.monotonic()
        packets = [packet for packet in source.demux(video=0) if packet.size]
        for number, packet in enumerate(itertools.cycle(packets)):
            packet.stream = stream
            packet.pts = packet.dts = round(number / MAIN_FPS / packet.time_base)
            container.mux(packet)
            if stop.wait(start + number / MAIN_FPS - time.monotonic()):
                return


@contextlib.contextmanager
def rtsp_camera(video: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {"rtspAddress": address, "rtspTransports": ["tcp"], "paths": {"main": {}}}
    (config := video.with_name("mediamtx.yml")).write_text(
        json.dumps(settings | dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False))
    )
    stop, url = threading.Event(), f"rtsp://{address}/main"
    with subprocess.Popen(["mediamtx", config], cwd=video.parent, stdout=subprocess.PIPE, text=True) as server:
        publisher = threading.Thread(target=publish, args=(video, url, stop))
        try:
            next(line for line in server.stdout or () if address in line)
            publisher.start()
            yield url
        finally:
            stop.set()
            publisher.join()
            server.kill()


def processes(daemon: Daemon) -> list[int]:
    """The cameras' workers in their order, and then the supervisor."""
    return [
        *(pid for pid in daemon.family() if "cameras.worker" in Path(f"/proc/{pid}/cmdline").read_text()),
        daemon.pid,
    ]


def cpu_seconds(pid: int) -> float:
    """From the process's own CPU clock, whose id `clock_getcpuclockid` makes in this way."""
    return time.clock_gettime(~pid << 3 | 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--megabits", type=float, default=4, help="of the 1080p stream")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder, rate = Path(stack.enter_context(tempfile.TemporaryDirectory())), f"{arguments.megabits}M"
        steady = {"preset": "ultrafast", "g": "50", "b": rate, "maxrate": rate, "bufsize": rate, "nal-hrd": "cbr"}
        large = convert(
            arguments.video, folder / "a.mp4", "libx264", (1920, 1080), MAIN_FPS, MAIN_FRAMES, options=steady
        )
        small = convert(
            arguments.video, folder / "b.mp4", "libx264", (640, 360), 5, 50, options={"preset": "ultrafast"}
        )
        raw = convert(arguments.video, folder / "c.nut", "rawvideo", (1280, 720), 10, 50)
        cameras = {
            "copying a 1080p `record_source`": looping(
                small, fps=2, record_source=stack.enter_context(rtsp_camera(large))
            ),
            "encoding 720p frames": looping(raw, fps=2),
        }
        outputs: list[dict[str, Any]] = [{}, {"clips": {"path": str(folder / "clips")}}]
        daemons = [stack.enter_context(running("starter", 1, cameras, **output)) for output in outputs]
        time.sleep(WARM_UP_SECONDS)
        pairs = list(zip(*map(processes, daemons), strict=True))
        before = {pid: cpu_seconds(pid) for pair in pairs for pid in pair}
        time.sleep(arguments.seconds)
        print(describe_machine())
        print_heading("process", "% of a core without clips", "added", "MB added")
        for name, pair in zip([*cameras, "the supervisor"], pairs, strict=True):
            without, with_clips = (100 * (cpu_seconds(pid) - before[pid]) / arguments.seconds for pid in pair)
            added = megabytes(pair[1], "Pss") - megabytes(pair[0], "Pss")
            print_row([name, f"{without:.1f}", f"{with_clips - without:.1f}", f"{added:.0f}"])
        for path in sorted(folder.glob("clips/*/*/*.mp4")):
            with av.open(path) as clip:
                stream, seconds = clip.streams.video[0], (clip.duration or 0) / av.time_base
                frames, megabits = sum(1 for _ in clip.demux()) - 1, path.stat().st_size * 8e-6
                rates = f"{frames / seconds:.1f} fps, {megabits / seconds:.1f} Mbit/s"
                print(f"a clip of {stream.width}x{stream.height}: {seconds:.0f} s, {rates}")


if __name__ == "__main__":
    main()
