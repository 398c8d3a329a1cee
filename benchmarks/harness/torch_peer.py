"""A prepared graph in PyTorch: replayed as a CUDA graph on a GPU, and eager without one."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.harness.job import CannotRunError, Floats, Outputs
from sightd.core.records import Shape
from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph

Precision = Literal["fp32", "TF32", "fp16"]
Layer = Callable[..., Tensor]

LAYOUTS = {"NCHW": torch.contiguous_format, "channels_last": torch.channels_last}
_WARM_UP_RUNS = 3


def precisions() -> tuple[Precision, ...]:
    return ("fp32", "TF32", "fp16") if torch.cuda.is_available() else ("fp32", "fp16")


def describe_torch() -> str:
    if not torch.cuda.is_available():
        return f"PyTorch {torch.__version__} on the CPU, eager, with no CUDA graph"
    libraries = f"PyTorch {torch.__version__} with cuDNN {torch.backends.cudnn.version()}"
    return f"{libraries} on {torch.cuda.get_device_name()}, replayed as a CUDA graph"


class TorchProgram:
    """Like sightd's, it starts from and ends with plain float32 tensors, whatever it computes in."""

    @torch.inference_mode()
    def __init__(self, graph: SizedGraph, precision: Precision, layout: str) -> None:
        cuda = torch.cuda.is_available()
        device = "cuda" if cuda else "cpu"
        # A CUDA graph keeps the kernels that were chosen under these, so the next program may change them.
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "TF32"
        self._network = _Network(graph, device, torch.float16 if precision == "fp16" else torch.float32, layout)
        self._input = torch.zeros(1, *graph.shapes[graph.input], device=device)
        self._pinned = {
            tensor: torch.empty(1, *graph.shapes[tensor], pin_memory=cuda) for tensor in (graph.input, *graph.outputs)
        }
        self._pinned_input = self._pinned[graph.input]
        self._outputs: dict[str, Tensor] = {}
        self._launch = self._captured().replay if cuda else self._forward
        self._wait = torch.cuda.synchronize if cuda else lambda: None

    @torch.inference_mode()
    def upload(self, image: Floats) -> None:
        self._start_upload(image)
        self._wait()

    @torch.inference_mode()
    def run_on_device(self) -> None:
        self._launch()
        self._wait()

    @torch.inference_mode()
    def run(self, image: Floats) -> Outputs:
        self._start_upload(image)
        self._launch()
        for name, output in self._outputs.items():
            self._pinned[name].copy_(output, non_blocking=True)
        self._wait()
        return {name: self._pinned[name].numpy()[0].copy() for name in self._outputs}

    def _start_upload(self, image: Floats) -> None:
        np.copyto(self._pinned_input.numpy()[0], image)
        self._input.copy_(self._pinned_input, non_blocking=True)

    def _forward(self) -> None:
        self._outputs = self._network(self._input)

    def _captured(self) -> "torch.cuda.CUDAGraph":
        # cuDNN cannot try its algorithms during a capture, and PyTorch wants the warm-up on a side stream.
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(_WARM_UP_RUNS):
                self._network(self._input)
        torch.cuda.synchronize()
        recording = torch.cuda.CUDAGraph()
        with torch.cuda.graph(recording):
            self._forward()
        return recording


class _Network:
    def __init__(self, graph: SizedGraph, device: str, dtype: torch.dtype, layout: str) -> None:
        self._graph, self._device, self._dtype, self._layout = graph, device, dtype, LAYOUTS[layout]
        uses = graph.use_counts()
        self._overwritable = {node.output for node, _ in graph.convolutions() if uses[node.output] == 1}
        self._layers = [self._layer(node) for node in graph.nodes]

    def __call__(self, image: Tensor) -> dict[str, Tensor]:
        graph, uses_left = self._graph, self._graph.use_counts()
        tensors = {graph.input: image.to(self._dtype).contiguous(memory_format=self._layout)}
        for node, layer in zip(graph.nodes, self._layers, strict=True):
            tensors[node.output] = layer(*(tensors[name] for name in node.inputs))
            # As in a module's forward(), memory is used again while it is still in the cache.
            uses_left.subtract(node.inputs)
            for name in {name for name in node.inputs if not uses_left[name]}:
                del tensors[name]
        return {name: tensors[name].contiguous().float() for name in graph.outputs}

    def _layer(self, node: Node[ops.Op]) -> Layer:
        shapes, output = [self._graph.shapes[name] for name in node.inputs], self._graph.shapes[node.output]
        match op := node.op:
            case ops.Conv(quantization=None, activation=None | ops.Leaky()):
                return self._convolution(op, shapes[0], output)
            case ops.Conv():
                feature = "int8" if op.quantization else type(op.activation).__name__
                raise CannotRunError(f"{node.name}: the PyTorch peer has no {feature} convolution")
            case ops.MaxPool(window):
                pad, padding = _padding(window, shapes[0], output, -torch.inf)
                return lambda x: functional.max_pool2d(pad(x), window.kernel, window.stride, padding, window.dilation)
            case ops.Binary("add"):
                if shapes[0] == output and node.inputs[0] in self._overwritable:
                    return lambda a, b: a.add_(b)
                if shapes[1] == output and node.inputs[1] in self._overwritable:
                    return lambda a, b: b.add_(a)
                return torch.add
            case ops.Concat(axis):
                return lambda *parts: torch.cat(parts, axis + 1)
            case ops.Upsample():
                return partial(functional.interpolate, size=output[1:], mode="nearest")
            case ops.Permute(axes):
                return lambda x: x.permute(0, *(axis + 1 for axis in axes))
        raise CannotRunError(f"{node.name}: the PyTorch peer has no {type(op).__name__}, only what YOLOv3's kin need")

    def _convolution(self, op: ops.Conv, shape: Shape, output: Shape) -> Layer:
        weights = self._constant(op.weights).to(memory_format=self._layout)
        bias = self._constant(op.bias) if op.bias else None
        pad, padding = _padding(op.window, shape, output, 0)

        def convolve(x: Tensor) -> Tensor:
            y = functional.conv2d(pad(x), weights, bias, op.window.stride, padding, op.window.dilation, op.groups)
            return functional.leaky_relu_(y, op.activation.slope) if op.activation else y

        return convolve

    def _constant(self, values: ops.Weights) -> Tensor:
        return torch.from_numpy(np.array(values.read(), order="C")).to(self._device, self._dtype)


def _padding(window: ops.Window, shape: Shape, output: Shape, fill: float) -> tuple[Layer, ops.Pair]:
    """A layer that pads, and the operator's own padding. That costs no copy, but is the same on both sides."""
    top, bottom, left, right = window.padding
    axes = zip(shape[1:], (top, left), window.kernel, window.extent, window.stride, output[1:], strict=True)
    if all(
        (length + 2 * before - extent) // stride + 1 == wanted and before <= kernel // 2
        for length, before, kernel, extent, stride, wanted in axes
    ):
        return lambda x: x, (top, left)
    return partial(functional.pad, pad=(left, right, top, bottom), value=fill), (0, 0)
