"""Finds where to cut a graph that ends in non-maximum suppression, which is a head's work."""

from typing import NamedTuple

from sightd.core.errors import ModelError
from sightd.graph.model import NmsDecoding
from sightd.graph.onnx.file import OnnxFile, OnnxNode
from sightd.graph.onnx.tracing import needed_nodes
from sightd.graph.onnx.values import Value

# After these, the shape of a tensor depends on the picture.
_FILTERS = ("NonZero", "Compress", "Unique", "NonMaxSuppression")


class Cut(NamedTuple):
    outputs: tuple[str, ...]
    settings: NmsDecoding


def cut_suppression(file: OnnxFile, picture: str) -> Cut | None:
    """Cuts at the one matrix that holds all boxes and scores if there is one, or else at the suppression's inputs."""
    found = [node for node in file.body.nodes if node.kind.endswith(("NonMaxSuppression", "EfficientNMS_TRT"))]
    if not found:
        return None
    varying, filtered = {picture}, set[str]()
    for node in file.body.nodes:
        if varying.intersection(node.inputs) and node.kind not in ("Shape", "Size"):
            varying.update(node.outputs)
        if filtered.intersection(node.inputs) or (node.kind in _FILTERS and varying.intersection(node.inputs)):
            filtered.update(node.outputs)

    last, settings = found[-1], _settings(file, found[-1])
    needed = {name for node in found for name in node.inputs[:2]}
    for node in (node for node in reversed(file.body.nodes) if needed.intersection(node.outputs)):
        # A concatenation with constants only fills up a batch.
        joins = node.kind == "Concat" and len(varying.intersection(node.inputs)) > 1
        if joins and needed == set(node.outputs) and not needed & filtered:
            return Cut(node.outputs, settings)
        if "Conv" in node.kind:
            break
        needed = needed - set(node.outputs) | varying.intersection(node.inputs)
    # A graph that picks each box's class itself gives its suppression only the best scores, without their classes.
    used = needed_nodes(file.body.nodes, file.body.outputs)
    picks_classes = any(node.kind == "ArgMax" and set(node.inputs) <= varying - filtered for node in used)
    if len(found) > 1 or len(last.inputs) < 2 or picks_classes or filtered.intersection(last.inputs[:2]):
        raise ModelError(f"{file.path}: {last.name}: sightd cannot cut this NMS off; export the model without NMS")
    return Cut(last.inputs[:2], settings)


def _settings(file: OnnxFile, node: OnnxNode) -> NmsDecoding:
    overlap = node.attributes.get("iou_threshold")
    for name in node.inputs[3:4]:
        stated = (other.attributes.get("value") for other in file.body.nodes if other.outputs == (name,))
        if isinstance(value := file.body.constants.get(name) or next(stated, None), Value) and value.size == 1:
            overlap = value.array().item()
    centres = node.attributes.get("center_point_box") or node.attributes.get("box_coding")
    return NmsDecoding(round(overlap, 4) if isinstance(overlap, float) and 0.01 <= overlap <= 1 else 0.45, centres == 1)
