"""The standard's own cases for each operator that the reader has."""

import re
import warnings

import numpy as np
import pytest

import sightd
from sightd.graph.onnx.tracing import CONVERTERS
from tests.support.engine.onnx_files import OnnxBuilder, onnx_package, without_batch
from tests.support.needs import native

# Dynamic quantization is undone on purpose.
KINDS = CONVERTERS.keys() - {"DynamicQuantizeLinear"}
TYPES = {np.dtype(name) for name in ("f4", "i1", "u1", "i2", "u2", "i4", "i8", "?")}


def standard_cases():
    onnx_package()
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    for case in cases:
        nodes, arrays = case.model.graph.node, [array for arrays in case.data_sets[0] for array in arrays]
        is_plain = all(isinstance(array, np.ndarray | np.generic) and array.dtype in TYPES for array in arrays)
        if len(nodes) == 1 and nodes[0].op_type in KINDS and is_plain and all(array.size for array in arrays):
            yield case


def as_model(case, folder, *, computed):
    """Cuts the node's first input out of a picture if it is `computed`. The others are constants."""
    (node,), (inputs, _), opset = case.model.graph.node, case.data_sets[0], case.model.opset_import[0].version
    first = np.asarray(inputs[0] if inputs else 0)
    b = OnnxBuilder(1, 1, first.size, opset=opset)
    names = {entry.name: b.constant(values) for entry, values in zip(case.model.graph.input, inputs, strict=True)}
    if computed and inputs:
        kind = case.model.graph.input[0].type.tensor_type.elem_type
        names[case.model.graph.input[0].name] = b.Cast(b.Reshape("in", np.array(first.shape, np.int64)), to=kind)
    outputs = [name and f"out_{name}" for name in node.output]
    b.nodes.append(b.onnx.helper.make_node(node.op_type, [names.get(name, "") for name in node.input], outputs))
    b.nodes[-1].attribute.extend(node.attribute)
    # The other operators' further outputs are for training.
    return b.write(folder, outputs if node.op_type in ("Split", "TopK") else outputs[:1]), first.astype(
        np.float32
    ).reshape(1, 1, -1)


@pytest.mark.rig
def test_each_case_gives_its_result_or_is_refused_by_name(tmp_path):
    passed, wrong = set(), []
    for case in standard_cases():
        for computed, backend in (True, "numpy"), (True, native()), (False, "numpy"):
            path, image = as_model(case, tmp_path, computed=computed)
            try:
                found = sightd.load_network(path, backend=backend, threads=1, precision="fp32").run(image)
            except sightd.SightdError as error:
                if not re.search("unsupported operator|needs a constant|has opset|cannot take 4 to 3", str(error)):
                    wrong.append((case.name, computed, str(error)))
                continue
            for values, expected in zip(found.values(), map(without_batch, case.data_sets[0][1]), strict=False):
                if values.shape != expected.shape or not np.allclose(values, expected, 1e-3, 1e-5, equal_nan=True):
                    wrong.append((case.name, computed, backend))
            passed.add(case.name)
    assert wrong == []
    assert len(passed) > 650
