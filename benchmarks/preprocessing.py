"""The time from a camera's YUV frame to a network's input on one core, beside OpenCV's where that is installed."""

import argparse
import importlib.util
import statistics
import time
from collections.abc import Callable

import av
import numpy as np

from sightd.core.records import Floats, Frame, FrameFormat, Size
from sightd.daemon.ipc.shared_memory import copy_planes, frame_bytes, frame_in
from sightd.imaging.frames import frame_from_av
from sightd.imaging.letterbox import Placement, Resize, place
from sightd.imaging.preprocessing import Preprocessing
from sightd.imaging.tensor import TensorMaker

CAMERA = (1920, 1080)
FORMATS = ("yuv420p", "nv12", "yuyv422")
INPUTS: tuple[tuple[Size, Resize], ...] = (((416, 416), "stretch"), ((416, 256), "stretch"), ((640, 640), "letterbox"))
# Taken in turn, so that no frame is still in the core's own caches.
FRAMES = 4
# The mean difference, in levels of 255, beyond which the peer cannot have made the same picture.
AGREEMENT = 3

Maker = Callable[[Frame], Floats]


def camera_frames(pixels: str) -> list[Frame]:
    """Blurred noise, each frame in one buffer, as a camera's process holds it."""
    frames = []
    for seed in range(FRAMES):
        noise = av.VideoFrame.from_ndarray(np.random.default_rng(seed).integers(0, 256, (27, 48, 3), np.uint8), "rgb24")
        frame = frame_from_av(noise.reformat(*CAMERA, pixels, dst_colorspace="ITU601", dst_color_range=1, threads=1))
        buffer = memoryview(bytearray(frame_bytes(frame.format)))
        frames.append(copy_planes(frame, frame_in(buffer, frame.format)))
    return frames


def opencv_maker(layout: FrameFormat, placement: Placement, interpolation: str) -> Maker:
    """cvtColor, resize and one multiplication, each into a buffer that is kept."""
    import cv2

    cv2.setNumThreads(1)
    code, shape = {
        "yuv420p": (cv2.COLOR_YUV2RGB_I420, (layout.height * 3 // 2, layout.width)),
        "nv12": (cv2.COLOR_YUV2RGB_NV12, (layout.height * 3 // 2, layout.width)),
        "yuyv422": (cv2.COLOR_YUV2RGB_YUY2, (layout.height, layout.width, 2)),
    }[layout.pixels]
    full = np.empty((layout.height, layout.width, 3), np.uint8)
    small = np.empty((placement.height, placement.width, 3), np.uint8)
    canvas = np.full((*placement.canvas[::-1], 3), 0.5, np.float32)
    content = canvas[placement.top :, placement.left :][: placement.height, : placement.width]

    def make(frame: Frame) -> Floats:
        # A buffer's planes follow each other, as OpenCV wants them.
        whole = np.lib.stride_tricks.as_strided(frame.planes[0].ravel(), (int(np.prod(shape)),)).reshape(shape)
        cv2.cvtColor(whole, code, full)
        cv2.resize(full, (placement.width, placement.height), small, interpolation=getattr(cv2, interpolation))
        np.multiply(small, np.float32(1 / 255), out=content, dtype=np.float32)
        return canvas.transpose(2, 0, 1)

    return make


def measure(makers: dict[str, Maker], frames: list[Frame], rounds: int) -> dict[str, list[float]]:
    """Milliseconds of this thread's CPU time. The makers take turns, so that the machine's drift touches all alike."""
    ours = makers["sightd"](frames[0])
    for name, make in makers.items():
        if (difference := 255 * np.abs(make(frames[0]) - ours).mean()) > AGREEMENT:
            raise SystemExit(f"{name} differs from sightd by {difference:.1f} levels")
    times: dict[str, list[float]] = {name: [] for name in makers}
    for _ in range(rounds):
        for name, make in makers.items():
            for frame in frames:
                started = time.thread_time()
                make(frame)
                times[name].append(1000 * (time.thread_time() - started))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, choices=range(1, 1000), metavar="1..999")
    rounds = parser.parse_args().rounds
    # INTER_LINEAR is the usual choice, but reads only four pixels for each that it writes, and so loses small things.
    peers = {"OpenCV linear": "INTER_LINEAR", "OpenCV area": "INTER_AREA"} if importlib.util.find_spec("cv2") else {}
    print("Median (least) ms of CPU time for a {}x{} frame\n".format(*CAMERA))
    print("|", " | ".join(["frame", "input", "sightd", *peers]), "|\n" + "|---" * (3 + len(peers)) + "|")
    for pixels in FORMATS:
        frames = camera_frames(pixels)
        for size, resize in INPUTS:
            placement = place(CAMERA, size, resize)
            makers: dict[str, Maker] = {"sightd": TensorMaker(Preprocessing(resize=resize), placement).make}
            makers |= {name: opencv_maker(frames[0].format, placement, kind) for name, kind in peers.items()}
            cells = (
                f"{statistics.median(times):.2f} ({min(times):.2f})"
                for times in measure(makers, frames, rounds).values()
            )
            print("|", " | ".join([pixels, f"{size[0]}x{size[1]} {resize}", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
