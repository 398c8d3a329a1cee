"""Writes small ONNX files, and runs them on ONNX Runtime."""

import numpy as np
import pytest

from sightd.graph.onnx.tracing import CONVERTERS


def onnx_package():
    return pytest.importorskip("onnx")


class OnnxBuilder:
    """`builder.Add(x, 1.0)` adds a node and returns its output's name. Inputs that are no names become constants."""

    def __init__(self, *sides, opset=17, seed=0):
        self.onnx, self.opset, self.random = onnx_package(), opset, np.random.default_rng(seed)
        self.nodes, self.constants, self.inputs = [], [], []
        self.input("in", np.float32, (1, *sides))

    def input(self, name, dtype, shape):
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs = [entry for entry in self.inputs if entry.name != name]
        self.inputs.append(self.onnx.helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, values):
        if values is None or isinstance(values, str):
            return values or ""
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(self.onnx.numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)

    def __getattr__(self, kind):
        def add(*inputs, outputs=1, names=None, **attributes):
            names = names or [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
            name = f"node{len(self.nodes)}"
            self.nodes.append(self.onnx.helper.make_node(kind, map(self.constant, inputs), names, name, **attributes))
            return names[0] if len(names) == 1 else names

        return add

    def model(self, outputs, **metadata):
        helper, outputs = self.onnx.helper, [outputs] if isinstance(outputs, str) else outputs
        results = list(map(helper.make_empty_tensor_value_info, outputs))
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
        return model

    def write(self, folder, outputs, **metadata):
        (path := folder / "model.onnx").write_bytes(self.model(outputs, **metadata).SerializeToString())
        return path


def run_onnxruntime(path, image, **others):
    """Returns the outputs without their batch axis. Nothing is fused, so quantized files run as the standard says."""
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(str(path), options)
    picture = next(entry.name for entry in session.get_inputs() if entry.name not in others)
    results = session.run(None, {picture: np.ascontiguousarray(image)[None], **others})
    return {entry.name: without_batch(result) for entry, result in zip(session.get_outputs(), results, strict=True)}


def without_batch(array):
    array = np.asarray(array, np.float32)
    return np.atleast_1d(array[0] if array.shape[:1] == (1,) else array)


@np.errstate(all="ignore")
def mutate(model, random):
    """Changes a model as a broken exporter might, so that it still parses and the reader's own code meets it."""

    def pick(items):
        return items[random.integers(len(items))]

    graph, number = model.graph, pick([0, 1, -1, 2, 3, -7, 64, 65, 1 << 20, 1 << 31, -(1 << 62)])
    node = pick(graph.node)
    match random.integers(7):
        case 0:
            node.op_type = pick(sorted(CONVERTERS))
        case 1 if node.input:
            node.input[random.integers(len(node.input))] = pick(
                ["", "in", *(entry.name for entry in graph.initializer)]
            )
        case 2 if node.input:
            node.input.pop()
        case 3 | 4 if node.attribute:
            entry = pick(node.attribute)
            entry.i, entry.f, entry.type = number, pick([0, -1, np.nan, np.inf]), pick([*[entry.type] * 5, 1, 2, 3, 7])
            entry.ints[:] = [pick([value, value, number]) for value in entry.ints][: pick([1, 9, 9, 9])]
        case 5 if graph.initializer:
            tensor = pick(graph.initializer)
            tensor.dims[:] = pick([tensor.dims[::-1], [*tensor.dims, 1], [number]])
        case _ if graph.initializer:
            tensor = pick(graph.initializer)
            values = np.frombuffer(bytearray(tensor.raw_data), {1: "f4", 7: "i8"}.get(tensor.data_type, "u1"))
            if values.size:
                values[random.integers(values.size)] = np.array(pick([number, number, np.nan])).astype(values.dtype)
            tensor.raw_data = values.tobytes()
