"""The launches that run a convolution or a pool in a given variant."""

import math
from collections.abc import Iterator
from dataclasses import replace

from sightd.backends.opencl import packing
from sightd.backends.opencl.job import Job, Product, Variant, is_aligned, pitch_of
from sightd.backends.opencl.launch import Defines, Launch, Sizes, activation_of, group_for, types_of
from sightd.backends.planning.views import TensorView
from sightd.graph import ops

_NO_EPILOGUE: Defines = {"HAS_BIAS": False, "ACTIVATION": "x", "RESIDUAL": "RESIDUAL_NONE"}
_POINTWISE = ops.Window((1, 1))
_GROUP_ITEMS = 64


def launches_for(job: Job, variant: Variant) -> list[Launch]:
    launches = _winograd(job, variant) if variant.winograd else _plain(job, variant)
    return [replace(launch, specialised=variant.specialised) for launch in launches]


def _epilogue(job: Job) -> tuple[Defines, tuple[TensorView | None, ...]]:
    """Returns the epilogue's definitions, and its operands: the bias, the residual and the output."""
    if not isinstance(op := job.op, ops.Conv):
        return _NO_EPILOGUE, (None, None, job.output)
    residual = "NONE" if not job.residual else "FIRST" if op.residual_first else "LAST"
    bias = packing.biases(op.bias, op.out_channels, 1 if job.is_depthwise else op.groups)
    defines: Defines = {
        "HAS_BIAS": True,
        "ACTIVATION": activation_of(op.activation),
        "RESIDUAL": f"RESIDUAL_{residual}",
    }
    return defines, (bias, job.residual, job.output)


def sizes_of(job: Job, product: Product, splits: int) -> dict[str, int]:
    window = job.op.window
    pairs = {"stride": window.stride, "dilation": window.dilation}
    return {
        "rows": product.rows,
        "columns": product.columns,
        "column_quads": product.column_quads,
        "channels": product.channels,
        "splits": splits,
        "share_quads": product.channel_quads // splits,
        "input_batch": product.channels,
        "output_batch": product.columns,
        "input_pitch": pitch_of(job.source),
        "output_pitch": pitch_of(job.output),
        "residual_pitch": pitch_of(job.residual),
        "input_height": job.source.shape[1],
        "input_width": job.source.shape[2],
        "output_width": job.output.shape[2],
        "kernel_height": window.kernel[0],
        "kernel_width": window.kernel[1],
        "pad_top": window.padding.top,
        "pad_left": window.padding.left,
        **{f"{name}_{axis}": value for name, pair in pairs.items() for axis, value in zip("yx", pair, strict=True)},
    }


def _plain(job: Job, variant: Variant) -> Iterator[Launch]:
    op, product = job.op, Product.of(job, 0)
    sizes, (epilogue, results) = sizes_of(job, product, variant.splits), _epilogue(job)
    epilogue = {**types_of(job.source), **epilogue, "OUTPUT_ALIGNED": is_aligned(product.columns, *results[1:])}
    defines = {**epilogue, "INPUT_ALIGNED": is_aligned(product.channels, job.source), "ROWS": variant.rows}
    if not isinstance(op, ops.Conv):
        weights = None
    elif job.is_depthwise:
        weights = packing.depthwise(op.weights, job.value_bytes)
    else:
        weights = packing.matrices(op.weights, op.groups, job.value_bytes)

    if variant.kernel in ("direct", "sliding"):
        if variant.kernel == "direct":
            defines |= {"QUADS": variant.quads, "LIVE_CHANNELS": min(4, product.channels)}
        else:
            defines["POOLS"] = weights is None
        if variant.kernel == "direct" or variant.rows > 1:
            defines |= {"KERNEL_WIDTH": op.window.kernel[1], "STRIDE_X": op.window.stride[1]}
        _, height, width = job.output.shape
        items = math.ceil(product.column_quads / variant.quads), height * math.ceil(width / variant.rows), 1
        group = group_for(items[0], variant.group_x, variant.group_items)
        yield Launch(variant.kernel, defines, sizes, (job.source, weights, *results), items, group)
        return

    defines["WINDOWED"] = op.window != _POINTWISE
    if variant.splits == 1:
        yield _multiply(variant, product, defines, sizes, (job.source, weights, *results, None))
        return
    shares = TensorView.new(
        (product.batches * variant.splits * product.rows * product.column_quads * 4,), value_bytes=4
    )
    defines |= {**_NO_EPILOGUE, "OUTPUT_ALIGNED": True}
    yield _multiply(variant, product, defines, sizes, (job.source, weights, None, None, None, shares))
    items = product.column_quads, product.rows, product.batches
    yield Launch("add_shares", epilogue, sizes, (shares, *results), items, group_for(items[0], 32, 2 * _GROUP_ITEMS))


def _multiply(
    variant: Variant, product: Product, defines: Defines, sizes: Sizes, operands: tuple[TensorView | None, ...]
) -> Launch:
    tile = {"ROWS": variant.rows, "QUADS": variant.quads, "DEPTH": variant.depth}
    defines = {**defines, **tile, "SPLIT": variant.splits > 1, "LIVE_CHANNELS": 4}
    across, down = math.ceil(product.column_quads / variant.quads), math.ceil(product.rows / variant.rows)
    layers = product.batches * variant.splits
    if variant.kernel == "gemm":
        group = group_for(across, variant.group_x, variant.group_items)
        return Launch("gemm", defines, sizes, operands, (across, down, layers), group)
    local_bytes = variant.local_bytes(2 if defines["HALVES"] else 4)
    defines |= {"GROUP_X": variant.group_x, "GROUP_Y": variant.group_y, "SLICES": variant.slices}
    items = math.ceil(across / variant.group_x) * variant.group_items, math.ceil(down / variant.group_y), layers
    group = variant.group_items, 1, 1
    return Launch("gemm_local", {**defines, "LOCAL_BYTES": local_bytes}, sizes, operands, items, group, local_bytes)


def _winograd(job: Job, variant: Variant) -> Iterator[Launch]:
    assert isinstance(job.op, ops.Conv)
    product, padding = Product.of(job, variant.winograd), job.op.window.padding
    positions, patches, columns, channels, _ = product
    transformed, sums = (job.source.new_like((positions * patches * width,)) for width in (channels, columns))

    def transform(kernel: str, grid: TensorView, defines: Defines, operands: tuple[TensorView | None, ...]) -> Launch:
        sizes = {
            **dict(zip(("channels", "height", "width"), grid.shape, strict=True)),
            "patches": patches,
            "patches_across": math.ceil(job.output.shape[2] / variant.winograd),
            "pad_top": padding.top,
            "pad_left": padding.left,
            "input_pitch": pitch_of(job.source),
            "output_pitch": pitch_of(job.output),
            "residual_pitch": pitch_of(job.residual),
        }
        lanes = variant.lanes if is_aligned(grid.shape[0], grid, job.residual, lanes=variant.lanes) else 1
        defines = {**types_of(grid, lanes=lanes), "OUTPUTS": variant.winograd, **defines}
        items = grid.shape[0] // lanes, patches, 1
        return Launch(kernel, defines, sizes, operands, items, group_for(items[0], _GROUP_ITEMS, _GROUP_ITEMS))

    yield transform("winograd_input", job.source, {}, (job.source, transformed))

    pitches = {"input_pitch": channels, "output_pitch": columns, "residual_pitch": 0}
    sizes = sizes_of(job, product, 1) | pitches | {"input_batch": patches * channels, "output_batch": patches * columns}
    aligned = {"INPUT_ALIGNED": is_aligned(channels), "OUTPUT_ALIGNED": is_aligned(columns)}
    defines = {**types_of(job.source), **_NO_EPILOGUE, **aligned, "WINDOWED": False}
    weights = packing.winograd(job.op.weights, variant.winograd, job.value_bytes)
    yield _multiply(variant, product, defines, sizes, (transformed, weights, None, None, sums, None))

    epilogue, results = _epilogue(job)
    yield transform("winograd_output", job.output, epilogue, (sums, *results))
