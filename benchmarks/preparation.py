"""What `equalize` and `dewarp` gain or lose on darkened and distorted copies of COCO's pictures, and what they cost."""

import argparse
import contextlib
import io
import math
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.preprocessing import camera_frames
from sightd.backends.native.pixel_kernels import fastest_pixel_kernels
from sightd.backends.options import compile_options
from sightd.core.preparation import Preparation
from sightd.core.records import Bytes, Frame
from sightd.imaging.dewarp import CylinderView, Doubles
from sightd.imaging.frames import frame_from_av
from sightd.imaging.pictures import read_picture
from sightd.imaging.pixel_kernels import NumpyPixelKernels
from sightd.imaging.preparation import Preparer
from sightd.models.cards.resolve import resolve_card
from sightd.models.frame_detector import FrameDetector

LENS, FOV = (960, 540), 150
# The photo stands upright like a poster, to the left or the right, and spans this many degrees.
POSTER_AZIMUTH, POSTER_DEGREES = 40, 65
GAMMA = 2.2

PointMap = Callable[[Doubles, Doubles], tuple[Doubles, Doubles]]
"""From fractions of one picture's sides to those of another's."""
Scene = Callable[[Bytes, int], tuple[Bytes, PointMap]]


def darkened(rgb: Bytes, number: int, *, stops: int, electrons: int = 0) -> tuple[Bytes, PointMap]:
    """With `electrons`, the sensor's count at white, shot noise is added."""
    light = (rgb / 255) ** GAMMA / 2**stops
    if electrons:
        light = np.random.default_rng(number).poisson(light * electrons) / electrons
    return np.rint(255 * light.clip(0, 1) ** (1 / GAMMA)).astype(np.uint8), lambda x, y: (x, y)


def through_fisheye(rgb: Bytes, number: int, *, tilt: int) -> tuple[Bytes, PointMap]:
    (height, width), focal = rgb.shape[:2], LENS[0] / math.radians(FOV)
    distance = max(height, width) / 2 / math.tan(math.radians(POSTER_DEGREES / 2))
    drop = distance * math.tan(math.radians(tilt * 0.7))
    turn = (
        cv2.Rodrigues(np.radians([tilt, 0, 0]))[0]
        @ cv2.Rodrigues(np.radians([0, POSTER_AZIMUTH * (-1) ** number, 0]))[0]
    )

    def to_lens(across: Doubles, down: Doubles) -> tuple[Doubles, Doubles]:
        x, y, z = turn @ [(across - 0.5) * width, (down - 0.5) * height + drop, np.full_like(across, distance)]
        reach = focal * np.arctan2(np.hypot(x, y), z) / np.hypot(x, y)
        return 0.5 + x * reach / LENS[0], 0.5 + y * reach / LENS[1]

    x, y = np.meshgrid(*((np.arange(side, dtype=np.float32) + 0.5 - side / 2) / focal for side in LENS))
    angle = np.hypot(x, y)
    x, y, z = np.tensordot(turn.T, [x * np.sin(angle) / angle, y * np.sin(angle) / angle, np.cos(angle)], 1)
    z = np.maximum(z, 1e-3) / distance
    maps = np.float32(x / z + (width - 1) / 2), np.float32(y / z - drop + (height - 1) / 2)
    return cv2.remap(rgb, *maps, cv2.INTER_LINEAR, borderValue=(110, 110, 110)), to_lens


CASES: dict[str, tuple[Scene, Preparation]] = {
    "as they are": (partial(darkened, stops=0), Preparation(equalize=True)),
    "4 stops darker": (partial(darkened, stops=4), Preparation(equalize=True)),
    "6 stops darker": (partial(darkened, stops=6), Preparation(equalize=True)),
    "6 stops darker, with noise": (partial(darkened, stops=6, electrons=20_000), Preparation(equalize=True)),
    "fisheye, level": (partial(through_fisheye, tilt=0), Preparation(dewarp=FOV)),
    "fisheye, 35 degrees down": (partial(through_fisheye, tilt=35), Preparation(dewarp=FOV, tilt=35)),
    "fisheye, 60 degrees down": (partial(through_fisheye, tilt=60), Preparation(dewarp=FOV, tilt=60)),
}


def as_camera_frame(rgb: Bytes) -> Frame:
    picture = av.VideoFrame.from_ndarray(rgb, "rgb24")
    return frame_from_av(picture.reformat(format="yuv420p", dst_colorspace="ITU601", dst_color_range=1, threads=1))


def moved_box(box: list[float], image: dict[str, Any], maps: list[PointMap], size: tuple[int, int]) -> list[float]:
    """Moves the ellipse within the box, since objects do not fill their boxes' corners."""
    angles = np.linspace(0, 2 * math.pi, 32, endpoint=False)
    x = (box[0] + box[2] * (1 + np.cos(angles)) / 2) / image["width"]
    y = (box[1] + box[3] * (1 + np.sin(angles)) / 2) / image["height"]
    for move in maps:
        x, y = move(x, y)
    x, y = x.clip(0, 1) * size[0], y.clip(0, 1) * size[1]
    return [x.min(), y.min(), np.ptp(x), np.ptp(y)]


def accuracy(coco: COCO, folder: Path, detector: FrameDetector, scene: Scene, options: Preparation) -> Iterator[str]:
    """AP50 of all classes and of people, without the preparation and then with it."""
    categories = {category["name"]: key for key, category in coco.cats.items()}
    truths: tuple[list[Any], ...] = [], []
    results: tuple[list[Any], ...] = [], []
    straighten = [CylinderView(LENS, options.dewarp, options.tilt).from_lens] if options.dewarp else []
    preparer = Preparer(options, fastest_pixel_kernels)
    for number, (key, image) in enumerate(coco.imgs.items()):
        rgb, distort = scene(read_picture(folder / image["file_name"]), number)
        plain = as_camera_frame(rgb)
        for index, (frame, maps) in enumerate(((plain, [distort]), (preparer.prepare(plain), [distort, *straighten]))):
            for truth in coco.imgToAnns[key]:
                truths[index].append(truth | {"bbox": moved_box(truth["bbox"], image, maps, frame.format.upright_size)})
            for found in detector.detect(frame, 0.05).detections:
                (x0, y0, x1, y1), category = found.box, categories.get(found.label, 0)
                box = [x0, y0, x1 - x0, y1 - y0]
                results[index].append({"image_id": key, "category_id": category, "bbox": box, "score": found.score})
    for annotations, found in zip(truths, results, strict=True):
        with contextlib.redirect_stdout(io.StringIO()):
            moved = COCO()
            moved.dataset = {"info": {}} | coco.dataset | {"annotations": annotations}
            moved.createIndex()
            scoring = COCOeval(moved, moved.loadRes(found), "bbox")
            scoring.params.iouThrs, scoring.params.areaRng = np.array([0.5]), scoring.params.areaRng[:1]
            scoring.evaluate()
            scoring.accumulate()
        precision = scoring.eval["precision"][0, :, :, 0, -1]
        people = precision[:, scoring.params.catIds.index(categories["person"])]
        yield f"{100 * precision[precision >= 0].mean():.1f} / {100 * people.mean():.1f}"


def costs() -> Iterator[str]:
    """OpenCV does the same to the same three planes."""
    frame = camera_frames("yuv420p")[0]
    dim = Frame(frame.format, (frame.planes[0] // 5 + 16, *frame.planes[1:]))
    view, maps = CylinderView(frame.format.upright_size, FOV, 0), []
    for plane, shrink in zip(frame.planes, (1, 2, 2), strict=True):
        x, y = view.to_lens(*np.meshgrid(*(np.linspace(0, 1, side // shrink) for side in view.size)))
        maps.append(cv2.convertMaps(np.float32(x * plane.shape[1]), np.float32(y * plane.shape[0]), cv2.CV_16SC2))
    table = np.arange(256, dtype=np.uint8)
    peers = {
        Preparation(dewarp=FOV): lambda: [cv2.remap(dim.planes[n], *maps[n], cv2.INTER_LINEAR) for n in range(3)],
        Preparation(equalize=True): lambda: [
            cv2.equalizeHist(dim.planes[0]),
            *(cv2.LUT(p, table) for p in dim.planes[1:]),
        ],
    }
    for options, peer in peers.items():
        ours = (partial(Preparer(options, load).prepare, dim) for load in (fastest_pixel_kernels, NumpyPixelKernels))
        times = " | ".join(f"{milliseconds(call):.1f}" for call in (*ours, peer))
        yield f"| {'dewarp' if options.dewarp else 'equalize'} | {times} |"


def milliseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(7):
        started = time.thread_time()
        call()
        times.append(1000 * (time.thread_time() - started))
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="a folder with instances.json and images/")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--only", default="", help="the cases whose name holds this text")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    print("| ms of CPU time at 1920x1080 | native | numpy | OpenCV |\n|---|---|---|---|", *costs(), sep="\n")
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(arguments.coco / "instances.json")
    detector = FrameDetector(resolve_card(arguments.model), None, "auto", compile_options(1, "fp32"))
    print("\n| AP50, all / people | off | on |\n|---|---|---|")
    for name, (scene, options) in CASES.items():
        if arguments.only in name:
            cells = accuracy(coco, arguments.coco / "images", detector, scene, options)
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
