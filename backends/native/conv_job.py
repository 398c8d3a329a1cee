"""One convolution with its tensors, and what all of its kernels share."""

from dataclasses import dataclass
from functools import partial

from sightd.backends.native import packing
from sightd.backends.native.steps import Fields, Target, activation_fields, round_up, tensor_fields, window_fields
from sightd.backends.planning.views import TensorView
from sightd.graph import ops


@dataclass(frozen=True)
class ConvJob:
    op: ops.Conv
    input: TensorView
    output: TensorView
    residual: TensorView | None
    target: Target

    @property
    def pixels(self) -> int:
        return self.output.shape[1] * self.output.shape[2]

    @property
    def multiplications(self) -> int:
        return self.op.weights.size * self.pixels

    def summary(self) -> str:
        (height, width), window = self.output.shape[1:], self.op.window
        stride = f"/{window.stride[1]}" if max(window.stride) > 1 else ""
        kernel = "{1}x{0}".format(*window.kernel)
        return f"{width}x{height}x{self.op.in_channels}>{self.op.out_channels} {kernel}{stride}"

    def epilogue(self) -> Fields:
        op, table = self.op, self.target.table
        zeros = partial(packing.filled, op.out_channels, 0, table)
        bias = partial(packing.plain, op.bias, table) if op.bias else zeros
        residual = tensor_fields(self.residual) if self.residual else {}
        leaky = op.activation or ops.Leaky(1.0)
        if isinstance(leaky, ops.Leaky) and 0 <= leaky.slope <= 1 and not op.residual_first:
            return {"bias": bias, "slope": leaky.slope, "residual": residual}
        before, after = (residual, {}) if op.residual_first else ({}, residual)
        second_pass: Fields = {"activation": activation_fields(op.activation), "residual": after}
        return {"bias": bias, "slope": 1, "residual": before, "second_pass": second_pass}

    def tensor_fields(self) -> Fields:
        return {
            "input": tensor_fields(self.input),
            "output": {**tensor_fields(self.output), "channels": self.op.out_channels},
            "window": window_fields(self.op.window),
        }

    def common_fields(self) -> Fields:
        return {**self.tensor_fields(), "epilogue": self.epilogue()}


def split_into_blocks(*, rows: int, row_blocks: int, panels: int, tiles: int, split_columns: bool) -> tuple[int, int]:
    """Returns the numbers of row and column blocks that give about `tiles` tiles. Large weights split by column."""
    if row_blocks >= 2 * tiles:
        return row_blocks, 1
    if not split_columns:
        return min(rows, round_up(row_blocks, tiles)), 1
    column_blocks = min(panels, tiles)
    return min(rows, max(row_blocks, tiles // column_blocks)), column_blocks
