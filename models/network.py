"""A graph compiled for one input size: tensors in, tensors out."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sightd.backends.options import compile_options
from sightd.backends.protocols import CompileOptions, Precision, Profiled
from sightd.backends.registry import compile_graph
from sightd.core.errors import ModelError, SightdError
from sightd.core.files import StrPath, as_path
from sightd.core.records import Floats, Size
from sightd.graph.files import load_graph, weights_beside
from sightd.graph.model import SizedGraph
from sightd.graph.shapes import with_size


class Network:
    """A compiled network, which `load_network` makes."""

    def __init__(self, graph: SizedGraph, backend: str, options: CompileOptions) -> None:
        self._size = graph.size
        self._input_shape = graph.shapes[graph.input]
        self._program = compile_graph(graph, backend, options)

    @property
    def size(self) -> Size:
        """The input's width and height."""
        return self._size

    @property
    def backend(self) -> str:
        """The backend that runs the graph at present, such as `neon`, `opencl` or `numpy`."""
        return self._program.backend

    @property
    def precision(self) -> str:
        """The precision that the network runs in at present, `fp16` or `fp32`."""
        return self._program.precision if isinstance(self._program, Profiled) else "fp32"

    def run(self, image: ArrayLike) -> dict[str, Floats]:
        """Takes (channels, height, width) floats, and returns each output blob without a batch axis."""
        array = as_array(image)
        if array.shape != self._input_shape or array.dtype.kind != "f":
            raise SightdError(
                f"the input must be floats of shape {self._input_shape} (channels, height, width), "
                f"not {array.dtype} of shape {array.shape}"
            )
        return self._program.run(array.astype(np.float32, copy=False))


def load_network(
    graph: StrPath,
    weights: StrPath | None = None,
    size: Size | None = None,
    backend: str = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    outputs: Iterable[str] | None = None,
    *,
    gpu: str | int | None = None,
    gpu_memory: int | None = None,
    gpu_tuning: float = 0,
) -> Network:
    """Loads an ONNX file, an ncnn .param and .bin, or a darknet .cfg and .weights.

    `weights` defaults to the file beside `graph`, and `size` (width, height) to the one that the graph
    states. `outputs` names blobs: by default those that nobody reads, or a detection-output layer's inputs.
    `gpu` names an OpenCL device, `gpu_memory` is in megabytes and `gpu_tuning` in seconds.
    """
    options = compile_options(threads, precision, gpu=gpu, gpu_memory=gpu_memory, gpu_tuning=gpu_tuning)
    path = as_path(graph, "the graph")
    loaded = load_graph(path, weights_beside(path) if weights is None else as_path(weights, "the weights"))
    if outputs is not None:
        names = outputs if isinstance(outputs, Iterable) and not isinstance(outputs, str) else [outputs]
        # Exporters often number their blobs, and 693 can only mean "693".
        loaded = loaded.with_outputs(tuple(map(str, names)))
    if size is None and (size := loaded.declared_size) is None:
        raise ModelError(f"{graph} states no input size; give one, such as size=(416, 416)")
    return Network(with_size(loaded, checked_size(size)), backend, options)


def checked_size(size: Size) -> Size:
    try:
        width, height = map(operator.index, size)
    except (TypeError, ValueError):
        raise SightdError(f"size must be (width, height) in whole numbers, not {size!r}") from None
    return width, height


def as_array(value: ArrayLike) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except ValueError as cause:
        raise SightdError(f"the input is not an array: {cause}") from None
