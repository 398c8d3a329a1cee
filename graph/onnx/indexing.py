"""Converts the operators that make, move or pick values."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from sightd.core import limits
from sightd.graph import ops
from sightd.graph.onnx.calls import Call, Converter, UnsupportedError
from sightd.graph.onnx.values import FLOAT, INTEGER, Array, Value, concatenate, foldable
from sightd.graph.output_shapes import with_side
from sightd.graph.symbolic import ShapeError, show


def _constant(call: Call) -> Value:
    for name, value in call.node.attributes.items():
        if name in ("value_int", "value_ints", "value_float", "value_floats"):
            return Value.of(value, INTEGER if "int" in name else FLOAT)
    return call.attribute("value", Value)


def _filled(call: Call) -> Value:
    return call.attribute("value", Value, Value.of(0, FLOAT)).reshape().broadcast(foldable(call.integers("shape", 0)))


def _range(call: Call) -> Value:
    start, stop, step = (call[index].array().item() for index in range(3))
    (count,) = foldable([max(0, math.ceil((stop - start) / step))])
    return Value.of(start + np.arange(count) * step, call[0].dtype)


def _shape(call: Call) -> Value:
    return Value.of(call[0].shape[call.integer("start", 0) : call.integer("end", call[0].rank)], INTEGER)


def _reshape(call: Call) -> Value:
    x, keeps_zero = call[0], call.integer("allowzero", 0)
    sides = call.integers("shape", 1)
    return x.reshape(*(side if side or keeps_zero else x.shape[axis] for axis, side in enumerate(sides)))


def _flatten(call: Call) -> Value:
    shape, axis = call[0].shape, call.integer("axis", 1)
    return call[0].reshape(math.prod(shape[:axis]), math.prod(shape[axis:]))


def _squeeze(call: Call) -> Value:
    x = call[0]
    axes = list(map(x.axis, call.integers("axes", 1))) or [axis for axis, side in enumerate(x.shape) if side == 1]
    return x.reshape(*(side for axis, side in enumerate(x.shape) if axis not in axes))


def _unsqueeze(call: Call) -> Value:
    shape, axes = list(call[0].shape), call.integers("axes", 1)
    for axis in sorted(axis % (len(shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return call[0].reshape(*shape)


def _slice(call: Call) -> Value:
    x, starts, stops = call[0], call.integers("starts", 1), call.integers("ends", 2)
    axes, steps = call.integers("axes", 3) or range(len(starts)), call.integers("steps", 4) or [1] * len(starts)
    for axis, start, stop, step in zip(map(x.axis, axes), starts, stops, steps, strict=True):
        # Going backwards, ONNX moves a start that lies before the axis to its first place, and Python does not.
        kept = range(x.shape[axis])[max(start, -x.shape[axis]) : stop : step]
        if step == 1 or not kept:
            x = x.slice(axis, max(kept.start, 0), max(kept.start, 0) + len(kept))
        else:
            foldable([len(kept)])
            x = x.take(axis, np.arange(kept.start, kept.stop, kept.step))
    return x


def _split(call: Call) -> list[Value]:
    x, count = call[0], len(call.node.outputs)
    axis = x.axis(call.integer("axis", 0))
    side = x.shape[axis]
    sizes = call.integers("split", 1) or [-(-side // count)] * count
    return [x.slice(axis, start, min(stop, side)) for start, stop in pairwise([0, *accumulate(sizes)])]


def _tile(call: Call) -> Value:
    x = call[0]
    for axis, count in zip(range(x.rank), call.integers("repeats", 1), strict=True):
        if count != 1:
            before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis:])
            tiled = x.reshape(before, 1, after).broadcast((1, count, 1))
            x = tiled.reshape(*with_side(x.shape, axis, count * x.shape[axis]))
    return x


def _pad(call: Call) -> Value:
    x, pads = call[0], call.integers("pads", 1)
    axes = list(map(x.axis, call.integers("axes", 3) or range(x.rank)))
    mode: Any = call.choice("mode", "constant", "reflect", "edge", "wrap")
    amounts = [(0, 0)] * x.rank
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        x = x.slice(axis, max(0, -before), x.shape[axis] - max(0, -after))
        amounts[axis] = max(0, before), max(0, after)
    if not any(map(any, amounts)):
        return x
    shape = tuple(side + sum(pair) for side, pair in zip(x.shape, amounts, strict=True))
    if mode != "constant":
        for axis, pair in enumerate(amounts):
            foldable([shape[axis]])
            x = x.take(axis, np.pad(np.arange(x.shape[axis]), pair, mode))
        return x
    (value,) = call.reals("value", 2) or (0,)
    if x.is_constant:
        foldable(shape)
        return Value.of(np.pad(x.array(), amounts, constant_values=value))
    first = next(axis for axis, pair in enumerate(amounts) if any(pair))
    return x.along(first, lambda axis: ops.Pad(tuple(amounts[first - axis :]), float(value)))


def _blocks(call: Call) -> tuple[int, int, int, int, int]:
    batch, channels, height, width = call[0].shape
    return batch, channels, height, width, call.integer("blocksize")


def _depth_to_space(call: Call) -> Value:
    batch, _, height, width, block = _blocks(call)
    if call.choice("mode", "DCR", "CRD") == "DCR":
        blocks = call[0].reshape(batch, block, block, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = call[0].reshape(batch, -1, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, -1, height * block, width * block)


def _space_to_depth(call: Call) -> Value:
    batch, channels, height, width, block = _blocks(call)
    blocks = call[0].reshape(batch, channels, height // block, block, width // block, block)
    order = (0, 3, 5, 1, 2, 4) if call.choice("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(*order).reshape(batch, -1, height // block, width // block)


def _gathered(x: Value, axis: int, indices: Value) -> Value:
    if indices.is_constant:
        picked = x.take(axis, indices.array().ravel())
    else:
        picked = x.gather(axis, indices.reshape(*with_side((1,) * x.rank, axis, indices.size)))
    return picked.reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])


def _gather_elements(call: Call) -> Value:
    x, indices = call[0], call[1]
    axis = x.axis(call.integer("axis", 0))
    for other, side in zip(range(x.rank), indices.shape, strict=True):
        x = x if other == axis else x.slice(other, 0, side)
    return x.gather(axis, indices)


def _flat_places(indices: Value, sides: Sequence[int]) -> Value:
    """Turns indices into several axes, which lie along the last axis of `indices`, into places in one."""
    lengths, steps = Value.of(sides, INTEGER), [math.prod(sides[axis + 1 :]) for axis in range(len(sides))]
    return ((indices + lengths).combine("fmod", lengths) * Value.of(steps, INTEGER)).reduce("add", [indices.rank - 1])


def _gather_nd(call: Call) -> Value:
    x, indices, shared = call[0], call[1], call.integer("batch_dims", 0)
    batch, end = math.prod(x.shape[:shared]), shared + indices.shape[-1]
    places = _flat_places(indices, x.shape[shared:end]).reshape(batch, -1, 1)
    picked = x.reshape(batch, math.prod(x.shape[shared:end]), -1).gather(1, places)
    return picked.reshape(*indices.shape[:-1], *x.shape[end:])


def _scatter_nd(call: Call) -> Value:
    """Exporters write an assignment to a slice this way, so the indices are constants."""
    call.choice("reduction", "none")
    x, indices, updates = call[0], call[1], call[2]
    sides = x.shape[: indices.shape[-1]]
    places = _flat_places(indices, sides).array().ravel()
    numbers = np.arange(math.prod(foldable(sides))).reshape(sides)
    for axis, side in enumerate(sides):
        others = numbers.size // side
        if len(places) % others == 0:
            inner = math.prod(sides[axis + 1 :])
            written = places[: len(places) // others * inner : inner] // inner % side
            if np.array_equal(numbers.take(written, axis).ravel(), places):
                return _replaced(x, axis, written, updates)
    return _replaced(x.reshape(numbers.size, -1), 0, places, updates).reshape(*x.shape)


def _replaced(x: Value, axis: int, places: Array, updates: Value) -> Value:
    side, count = x.shape[axis], len(places)
    updates = updates.reshape(*with_side(x.shape, axis, count))
    if count and np.array_equal(places, places[0] + np.arange(count)):
        start = int(places[0])
        return concatenate([x.slice(axis, 0, start), updates, x.slice(axis, start + count, side)], axis)
    sources = np.arange(side)
    sources[places] = side + np.arange(count)
    return concatenate([x, updates], axis).take(axis, sources)


def _top_indices(x: Value, axis: int, count: int, *, largest: bool) -> Value:
    if not 1 <= count <= x.shape[axis]:
        raise ShapeError(f"it cannot take the best {count} along axis {axis} of {show(x.shape)}")
    ranked = x if largest else x.math("neg")
    return replace(ranked.along(axis, lambda axis: ops.TopK(axis, count)), dtype=INTEGER)


def _top_k(call: Call) -> list[Value]:
    x, (count,) = call.computed(call[0]), call.integers("k", 1)
    axis = x.axis(call.integer("axis", -1))
    indices = _top_indices(x, axis, count, largest=bool(call.integer("largest", 1)))
    return [x.gather(axis, indices), indices]


def _best_index(*, largest: bool) -> Converter:
    def convert(call: Call) -> Value:
        x = call.computed(call[0])
        axis = x.axis(call.integer("axis", 0))
        if call.integer("select_last_index", 0):
            backwards = np.arange(foldable([x.shape[axis]])[0])[::-1]
            index = Value.of(x.shape[axis] - 1) - _top_indices(x.take(axis, backwards), axis, 1, largest=largest)
        else:
            index = _top_indices(x, axis, 1, largest=largest)
        return index if call.integer("keepdims", 1) else index.reshape(*x.shape[:axis], *x.shape[axis + 1 :])

    return convert


def _nonzero(call: Call) -> Value:
    if not call[0].is_constant:
        raise UnsupportedError("on a tensor that depends on the picture")
    foldable([call[0].rank, call[0].size])
    return Value.of(np.nonzero(call[0].array()), INTEGER)


def _dropout(call: Call) -> Value:
    if any(call.integers("training_mode", 2)):
        raise UnsupportedError("in training mode")
    return call[0]


def _split_to_sequence(call: Call) -> Value:
    """A sequence is the tensor that was split, with its parts as its origin."""
    x, stated = call[0], call.optional(1)
    axis = x.axis(call.integer("axis", 0))
    side, sizes = x.shape[axis], call.integers("split", 1) or (1,)
    starts = [0, *accumulate(sizes[:-1])] if stated and stated.rank else range(0, side, sizes[0])
    if len(starts) > limits.MAX_LAYER_TENSORS:
        raise ShapeError(f"it makes more than the limit of {limits.MAX_LAYER_TENSORS} parts")
    parts = [x.slice(axis, start, stop) for start, stop in pairwise([*starts, side])]
    if not stated and not call.integer("keepdims", 1):
        parts = [part.reshape(*x.shape[:axis], *x.shape[axis + 1 :]) for part in parts]
    return replace(x, origin=parts)


def _sequence_at(call: Call) -> Value:
    if not isinstance(parts := call[0].origin, list):
        raise ShapeError("its input is no sequence")
    part: Value = parts[call[1].array().item()]
    return part


CONVERTERS: dict[str, Converter] = {
    "ArgMax": _best_index(largest=True),
    "ArgMin": _best_index(largest=False),
    "Concat": lambda call: concatenate(call.all_inputs(), call.integer("axis")),
    "Constant": _constant,
    "ConstantOfShape": _filled,
    "DepthToSpace": _depth_to_space,
    "Dropout": _dropout,
    "Expand": lambda call: call[0].broadcast(call.integers("shape", 1)),
    "Flatten": _flatten,
    "Gather": lambda call: _gathered(call[0], call[0].axis(call.integer("axis", 0)), call[1]),
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Identity": lambda call: call[0],
    "NonZero": _nonzero,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "ScatterND": _scatter_nd,
    "SequenceAt": _sequence_at,
    "Shape": _shape,
    "Size": lambda call: Value.of(call[0].size, INTEGER),
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "SplitToSequence": _split_to_sequence,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "TopK": _top_k,
    "Transpose": lambda call: call[0].transpose(*(call.integers("perm") or range(call[0].rank)[::-1])),
    "Unsqueeze": _unsqueeze,
}
