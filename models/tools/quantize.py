"""Writes a model as a folder that holds an int8 ONNX file and its card."""

import contextlib
import logging
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sightd.backends.opencl.discovery import NO_GPU
from sightd.backends.options import compile_options
from sightd.backends.registry import compile_graph, prepared
from sightd.core import limits
from sightd.core.errors import ModelError, SightdError
from sightd.core.files import read_text, remove_abandoned_writes, write_atomically
from sightd.graph.model import SizedGraph
from sightd.graph.onnx.schema import require_onnx
from sightd.graph.shapes import size_step, with_size
from sightd.models.cards.card import ModelCard, ModelFiles
from sightd.models.cards.resolve import FOLDER_CARD, open_graph, resolve_card
from sightd.models.cards.writer import card_text
from sightd.models.frame_detector import FrameDetector
from sightd.models.quantization.comparison import compare
from sightd.models.quantization.quantizer import Calibration, calibrate
from sightd.models.quantization.samples import read_samples

log = logging.getLogger(__name__)

_GRAPH = "int8.onnx"
_HEADING = '# Written by "sightd models quantize".\n'
_FEW_PICTURES, _HELD_OUT_EVERY = 16, 4


def quantize(model: str, pictures: Path, folder: Path, threads: int | None = None) -> dict[str, Any]:
    """Returns the report that `sightd models quantize --json` prints."""
    require_onnx("quantizing")
    _check_destination(folder)
    card, options = resolve_card(model), compile_options(threads, gpu=NO_GPU)
    if card.runtime:
        raise ModelError(f'only the runtime "{card.runtime.name}" can read {card.name}, so sightd cannot quantize it')
    original = FrameDetector(card, None, "auto", options)
    if original.is_int8:
        raise ModelError(f"{card.name} is int8 already; quantize the float model that it was made from")
    card = original.card

    samples = checked = read_samples(pictures, original.input)
    if len(samples) < _FEW_PICTURES:
        log.warning("%s gives only %d picture(s); calibrate on %d or more", pictures, len(samples), _FEW_PICTURES)
    else:
        checked = samples[::_HELD_OUT_EVERY]
        samples = [sample for index, sample in enumerate(samples) if index % _HELD_OUT_EVERY]

    sized = with_size(open_graph(card), card.size)
    graph = prepared(sized)
    on_cpu = partial(compile_graph, name="auto", options=replace(options, precision="fp32"))
    calibration = calibrate(graph, samples, original.input, on_cpu)
    if not calibration.plan.layers:
        raise ModelError(f"no layer of {card.name} can run in int8 without changing its results too much")
    data, any_size = _export(card, sized, calibration)
    _write(card, data, folder)

    layers = {node.output: node.name for node, _ in graph.convolutions()}
    return {
        "model": os.path.abspath(folder),
        "any_size": any_size,
        "calibration_pictures": len(samples),
        "layers": len(layers),
        "float_layers": [name for output, name in layers.items() if output not in calibration.plan.layers],
        **compare(original, FrameDetector(resolve_card(os.path.abspath(folder)), None, "auto", options), checked),
    }


def _check_destination(folder: Path) -> None:
    """Only an earlier result is replaced."""
    card = folder / FOLDER_CARD
    if not (os.path.isfile(card) and read_text(card, limits.MAX_YAML_BYTES, SightdError).startswith(_HEADING)):
        for path in filter(os.path.lexists, (card, folder / _GRAPH)):
            raise SightdError(f"{path} exists, and was not written by this command; choose another folder")
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK)):
        raise SightdError(f"cannot write {card}: {nearest} is not a folder that this user may write to")


def _export(card: ModelCard, graph: SizedGraph, calibration: Calibration) -> tuple[bytes, bool]:
    """Returns the file's contents, and whether it runs at other sizes."""
    from sightd.graph.onnx.export.sizes import SizeBoundError, at_other_sizes, require_same_layers
    from sightd.graph.onnx.export.writer import export_onnx

    own, choices = prepared(graph), [] if card.fixed_size else at_other_sizes(graph)
    for choice in choices:
        with contextlib.suppress(SizeBoundError):
            others = list(map(prepared, choice))
            require_same_layers([own, *others])
            return export_onnx(
                calibration.apply(own), list(map(calibration.apply, others)), max(size_step(graph))
            ), True
    if choices:
        log.warning("the result runs at %dx%d only, as a layer cannot be written for other sizes", *graph.size)
    return export_onnx(calibration.apply(own), pins_size=True), False


def _write(card: ModelCard, data: bytes, folder: Path) -> None:
    """The writes are nested, so that a failure in either file leaves an older result as it was."""
    remove_abandoned_writes(folder)
    path = folder / _GRAPH
    with write_atomically(folder / FOLDER_CARD) as text, write_atomically(path) as graph:
        text.write((_HEADING + card_text(card, ModelFiles(path, path), folder)).encode())
        text.flush()
        graph.write(data)
