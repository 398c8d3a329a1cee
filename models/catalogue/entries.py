"""The models that can be named. Every file is pinned by its length and its SHA-256."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

from sightd.core.errors import ModelError, excerpt, suggest
from sightd.core.files import sha256_of
from sightd.graph.model import Graph
from sightd.imaging.preprocessing import Preprocessing
from sightd.models.autodetect.defaults import FASTESTDET_INPUT, NANODET_INPUT, YOLOX_INPUT
from sightd.models.cards.card import ModelCard
from sightd.models.cards.labels import COCO_LABELS
from sightd.models.catalogue.exports import refuse_copyleft
from sightd.plugins.heads.anchors import YOLOV3_ANCHORS, YOLOV3_TINY_ANCHORS
from sightd.plugins.heads.fastestdet import FastestdetOptions
from sightd.plugins.heads.nanodet import NanodetOptions
from sightd.plugins.heads.yolov3 import Yolov3Options
from sightd.plugins.heads.yolox import YoloxOptions

log = logging.getLogger(__name__)

_FASTEST_ANCHORS = ((115, 73, 119, 199, 242, 238), (12, 18, 37, 49, 52, 132))


@dataclass(frozen=True)
class RemoteFile:
    name: str
    length: int
    sha256: str
    mirrors: tuple[str, ...]


@dataclass(frozen=True)
class CatalogueEntry:
    card: ModelCard
    graph: RemoteFile
    weights: RemoteFile
    converted: bool = False
    """Whether the cache keeps an ncnn pair made from the two files."""
    verified: bool = True
    """False if this project has never had the weights. Their pin is one that several other projects agree on."""

    @property
    def files(self) -> set[RemoteFile]:
        """An ONNX model's graph and weights are one file."""
        return {self.graph, self.weights}


def _card(name: str, side: int, anchors: tuple[tuple[int, ...], ...]) -> ModelCard:
    return ModelCard(name=name, size=(side, side), labels=COCO_LABELS, head_options=Yolov3Options(anchors))


def _in_git(repository: str, commit: str, path: str, length: int, sha256: str) -> RemoteFile:
    mirrors = (
        f"https://raw.githubusercontent.com/{repository}/{commit}/{path}",
        f"https://github.com/{repository}/raw/{commit}/{path}",
    )
    return RemoteFile(path.rpartition("/")[2], length, sha256, mirrors)


def _darknet_cfg(name: str, length: int, sha256: str) -> RemoteFile:
    return _in_git("pjreddie/darknet", "f6afaabcdf85f77e7aff2ec55c020c0e297c77f9", f"cfg/{name}", length, sha256)


def _fastest(name: str, length: int, sha256: str) -> RemoteFile:
    commit = "96a2900d163196c396e73f3fdab04ca4dd9a2f70"
    return _in_git("dog-qiuqiu/Yolo-Fastest", commit, f"sample/ncnn/model/{name}", length, sha256)


def _ncnn_entry(
    name: str,
    side: int,
    preprocessing: Preprocessing,
    head: tuple[str, object],
    *,
    origin: tuple[str, str, str],
    param: tuple[int, str],
    weights: tuple[int, str],
) -> CatalogueEntry:
    """`origin` is a repository, a commit, and the pair's path without a suffix. The files take the model's name."""
    repository, commit, stem = origin
    graph_file, weights_file = (
        replace(_in_git(repository, commit, stem + suffix, *pin), name=name + suffix)
        for suffix, pin in ((".param", param), (".bin", weights))
    )
    card = replace(_card(name, side, ()), preprocessing=preprocessing, head=head[0], head_options=head[1])
    return CatalogueEntry(card, graph_file, weights_file)


def _yolox_release(size: str, side: int, length: int, sha256: str) -> CatalogueEntry:
    name = f"yolox_{size}.onnx"
    url = f"https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/{name}"
    file, card = RemoteFile(name, length, sha256, (url,)), _card(f"yolox-{size}", side, ())
    card = replace(card, preprocessing=YOLOX_INPUT, head="yolox", head_options=YoloxOptions())
    return CatalogueEntry(card, file, file, verified=False)


_ENTRIES = (
    CatalogueEntry(
        _card("yolov3", 416, YOLOV3_ANCHORS),
        _darknet_cfg("yolov3.cfg", 8342, "22489ea38575dfa36c67a90048e8759576416a79d32dc11e15d2217777b9a953"),
        RemoteFile(
            "yolov3.weights",
            248_007_048,
            "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297",
            (
                "https://github.com/hank-ai/darknet/releases/download/v2.0/yolov3.weights",
                "https://github.com/AlexeyAB/darknet/releases/download/yolov4/yolov3.weights",
                "https://pjreddie.com/media/files/yolov3.weights",
            ),
        ),
        converted=True,
        verified=False,
    ),
    CatalogueEntry(
        _card("yolov3-tiny", 416, YOLOV3_TINY_ANCHORS),
        _darknet_cfg("yolov3-tiny.cfg", 1915, "84eb7a675ef87c906019ff5a6e0effe275d175adb75100dcb47f0727917dc2c7"),
        RemoteFile(
            "yolov3-tiny.weights",
            35_434_956,
            "dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c",
            (
                "https://github.com/AlexeyAB/darknet/releases/download/yolov4/yolov3-tiny.weights",
                "https://huggingface.co/ggml-org/models/resolve/main/yolo/yolov3-tiny.weights",
                "https://pjreddie.com/media/files/yolov3-tiny.weights",
            ),
        ),
    ),
    CatalogueEntry(
        _card("yolo-fastest-1.1", 320, _FASTEST_ANCHORS),
        _fastest(
            "yolo-fastest-1.1.param",
            17_909,
            "3924d5c7e1945ae3b86e958f7335b730828659be9bc6355784823974a92793c9",
        ),
        _fastest(
            "yolo-fastest-1.1.bin",
            666_952,
            "ffc755fd530847c96926d3e675c5c1bf63b392e2c034773acd89921447edbc5b",
        ),
    ),
    CatalogueEntry(
        _card("yolo-fastest-1.1-xl", 320, _FASTEST_ANCHORS),
        _fastest(
            "yolo-fastest-1.1-xl.param",
            18_003,
            "f8f08ade6474c2a91699242973bef359616df52053d55b01b94eea42fbb8410e",
        ),
        _fastest(
            "yolo-fastest-1.1-xl.bin",
            1_798_728,
            "4be232ae9b45a9ce5f8afa002a84c2b061a3e5e5049ecf98fb6d3bad57da6a8c",
        ),
    ),
    _ncnn_entry(
        "fastestdet",
        352,
        FASTESTDET_INPUT,
        ("fastestdet", FastestdetOptions()),
        origin=("dog-qiuqiu/FastestDet", "50473cd155cb088aa4a99e64ff6a4b3c24fa07e1", "example/ncnn/FastestDet"),
        param=(13_815, "bfbc58d7e6c1ffef642d818fbc1b4fe17bb18f25c5942f3d12a54aa4b163bd9e"),
        weights=(489_260, "ba0d5da71d9f0179f45c785fb7c04651f651f2a9eafd4e0abe57571bfb1a7e0c"),
    ),
    _ncnn_entry(
        "nanodet-plus-m-416",
        416,
        NANODET_INPUT,
        ("nanodet", NanodetOptions()),
        origin=(
            "Qengineering/NanoDetPlus-ncnn-Raspberry-Pi-4",
            "25654004a310a7bdc3217e071005fa45b3367627",
            "nanodet-plus-m_416",
        ),
        param=(23_123, "d79e18ecd8595081bb29fdf0c790a47fcea96fbf58598350569a92e71e915b72"),
        weights=(2_397_184, "f7555ca6cb9650ee41e2f0a53fdf46b6e187a2a09792208d8c3eec033b6ac615"),
    ),
    _ncnn_entry(
        "yolox-nano",
        416,
        YOLOX_INPUT,
        ("yolox", YoloxOptions()),
        origin=("Qengineering/YoloX-ncnn-Raspberry-Pi-4", "3b1b307278d766f882ab85dfb01b78d954322eeb", "yoloxN"),
        param=(22_073, "ee80b3cb89579aedae8ade8b61eacef366b502296acee2dad082174747f25c59"),
        weights=(1_825_280, "5baf60130ef0accb6d1bf3cc4457e9d2b66d86f234e152d070931d6d9274fb30"),
    ),
    _yolox_release("tiny", 416, 20_219_662, "427cc366d34e27ff7a03e2899b5e3671425c262ea2291f88bb942bc1cc70b0f7"),
    _yolox_release("s", 640, 35_858_002, "c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063"),
    _yolox_release("m", 640, 101_259_744, "21ff6cfdeb53b013bac2249599e55f00bff3cfdfdab37ed7a4620818c1d15b3f"),
)
CATALOGUE = {entry.card.name: entry for entry in _ENTRIES}


def find_entry(name: str) -> CatalogueEntry:
    if name not in CATALOGUE:
        refuse_copyleft(name)
        raise ModelError(f"the catalogue has no model {excerpt(name)}; {suggest(name, CATALOGUE)}")
    return CATALOGUE[name]


def is_copy_of(path: Path, remote: RemoteFile) -> bool:
    return path.stat().st_size == remote.length and sha256_of(path, ModelError) == remote.sha256


def with_trained_anchors(graph: Graph, weights: Path) -> Graph:
    """darknet's yolov3-tiny.cfg does not match its own published weights, and would find far less with them."""
    if not (graph.yolo and len(graph.yolo.scales) == len(YOLOV3_TINY_ANCHORS)):
        return graph
    scales = tuple(
        replace(scale, anchors=tuple(zip(sides[::2], sides[1::2], strict=True)))
        for scale, sides in zip(graph.yolo.scales, YOLOV3_TINY_ANCHORS, strict=True)
    )
    published = CATALOGUE["yolov3-tiny"].weights
    if scales == graph.yolo.scales or not (os.path.isfile(weights) and is_copy_of(weights, published)):
        return graph
    log.info("%s holds the published yolov3-tiny weights; using mask = 1,2,3, with which they were trained", weights)
    return replace(graph, yolo=replace(graph.yolo, scales=scales))
