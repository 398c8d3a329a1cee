"""Runs a depthwise convolution and its neighbours as one step, so that the wide tensors between them stay cached."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from sightd.backends.native.conv_job import ConvJob
from sightd.backends.native.direct import SLIDING_ROWS, depthwise_scratch, depthwise_step, gemm_scratch, gemm_step
from sightd.backends.native.sliding import table_bytes
from sightd.backends.native.steps import Step, Work, divide_up, round_up
from sightd.graph import ops
from sightd.graph.memory import ALIGNMENT
from sightd.graph.model import Node, SizedGraph

# A chain reads its weights again for every few rows, so they must be small.
_MAX_WEIGHTS = 64 << 10
# Neighbouring bands both compute the rows that their windows share.
_MAX_REPEATED = 0.12
# The rows under one window must fit a cache for a chain to gain anything.
_MAX_WINDOW_ROW_VALUES = 1 << 18
_CHUNK_BYTES = 96 << 10
_MIN_CHUNK_PIXELS = 60
_MIN_BAND_ROWS = 3


class Chain(NamedTuple):
    before: Node[ops.Op] | None
    depthwise: Node[ops.Op]
    after: Node[ops.Op] | None


def _repeated_share(window: ops.Window, rows: int, bands: int) -> float:
    return max(0, window.extent[0] - window.stride[0]) * (bands - 1) / (rows * window.stride[0])


def _is_small_pointwise(node: Node[ops.Op]) -> bool:
    op = node.op
    return (
        isinstance(op, ops.Conv)
        and op.window == ops.Window((1, 1))
        and op.groups == 1
        and op.weights.size <= _MAX_WEIGHTS
        and not op.is_depthwise
        and not op.is_integer
    )


def find_chains(graph: SizedGraph, threads: int) -> Iterator[Chain]:
    uses, writers = graph.use_counts(), {node.output: node for node in graph.nodes}
    readers = {node.inputs[0]: node for node in graph.nodes if node.inputs}
    taken: set[str] = set()
    for node in graph.nodes:
        if not isinstance(op := node.op, ops.Conv) or not op.is_depthwise or op.is_integer:
            continue
        if (rows := graph.shapes[node.output][1]) < _MIN_BAND_ROWS * threads:
            continue
        before, after = (
            other if other and uses[link] == 1 and other.output not in taken and _is_small_pointwise(other) else None
            for link, other in ((node.inputs[0], writers.get(node.inputs[0])), (node.output, readers.get(node.output)))
        )
        channels, _, width = graph.shapes[node.inputs[0]]
        is_long = channels * width * op.window.extent[0] > _MAX_WINDOW_ROW_VALUES
        if is_long or _repeated_share(op.window, rows, threads) > _MAX_REPEATED:
            before = None
        if before or after:
            taken.update(link.output for link in (before, after) if link)
            yield Chain(before, node, after)


def _with_padded_output(job: ConvJob) -> ConvJob:
    """Pads each output pixel to an odd number of cache lines, so that a column of pixels uses every cache set."""
    (channels, height, width), line = job.output.shape, ALIGNMENT // job.target.table.value_bytes
    padded = job.output.new_like(((divide_up(channels, line) | 1) * line, height, width))
    return replace(job, output=padded.sliced(0, 0, channels))


def _row_bytes(job: ConvJob) -> int:
    return job.output.buffer.bytes // job.output.shape[1]


def _in_scratch(step: Step, tensor: str) -> dict[str, Any]:
    fields: dict[str, Any] = dict(step.fields)
    epilogue = fields["epilogue"]
    has_residual = epilogue.get("residual") or epilogue.get("second_pass", {}).get("residual")
    if tensor == "output" and not has_residual:
        fields["writable_channels"] = round_up(fields["output"]["channels"], step.table.lanes)
    return {**fields, tensor: {key: value for key, value in fields[tensor].items() if key != "data"}}


def chain_step(before: ConvJob | None, middle: ConvJob, after: ConvJob | None) -> Step:
    if before:
        before = _with_padded_output(before)
        middle = replace(middle, input=before.output)
    if after:
        middle = _with_padded_output(middle)
        after = replace(after, input=middle.output)
    target, window, (_, rows, width) = middle.target, middle.op.window, middle.output.shape
    spread_row, filtered_row = _row_bytes(before) if before else 0, _row_bytes(middle) if after else 0
    chunk_rows = max(
        _CHUNK_BYTES // (spread_row * window.stride[0] + filtered_row), divide_up(_MIN_CHUNK_PIXELS, width)
    )
    bands = min(target.tiles_for(sum(job.multiplications for job in (before, middle, after) if job)), rows)
    while bands > target.threads and (
        rows < bands * chunk_rows or (before and _repeated_share(window, rows, bands) > _MAX_REPEATED / 2)
    ):
        bands -= target.threads
    # Chunks of near-equal height, in the pairs of rows that the depthwise kernel takes.
    band_rows = divide_up(rows, bands)
    chunk_rows = min(round_up(divide_up(band_rows, divide_up(band_rows, chunk_rows)), SLIDING_ROWS), band_rows)
    spread_rows = min((chunk_rows - 1) * window.stride[0] + window.extent[0], middle.input.shape[1])

    step = depthwise_step(middle)
    fields: dict[str, Any] = {"rows_at_once": chunk_rows}
    works, tables = [step.work], [depthwise_scratch(middle, table_bytes(window, width, chunk_rows, target.table))]
    if before:
        first = gemm_step(before)
        fields["before"], step = _in_scratch(first, "output"), replace(step, fields=_in_scratch(step, "input"))
        works.insert(0, first.work)
        tables.append(gemm_scratch(before, spread_rows * before.output.shape[2]))
    if after:
        last = gemm_step(after)
        fields["after"], step = _in_scratch(last, "input"), replace(step, fields=_in_scratch(step, "output"))
        works.append(last.work)
        tables.append(gemm_scratch(after, chunk_rows * width))
    fields["depthwise"] = {**step.fields, "bands": bands, **({"kept_rows": spread_rows} if before else {})}
    fields["spread_offset"] = round_up(max(tables), ALIGNMENT)
    fields["filtered_offset"] = round_up(fields["spread_offset"] + spread_rows * spread_row, ALIGNMENT)
    work = Work(
        "+".join(work.method for work in works),
        middle.summary(),
        sum(work.multiplications for work in works),
        sum(work.weight_bytes for work in works),
    )
    scratch = fields["filtered_offset"] + chunk_rows * filtered_row
    return Step(target.table, "chain", "chain_args", fields, bands, scratch, work)
