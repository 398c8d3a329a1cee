"""The ncnn layer types that can be read."""

from collections.abc import Callable
from typing import NamedTuple

from sightd.core import limits
from sightd.graph import ops
from sightd.graph.composites.arithmetic import Product
from sightd.graph.composites.indexing import DynamicReshape, SpaceToDepth
from sightd.graph.ncnn import arithmetic, detection, indexing, sliding
from sightd.graph.ncnn.param import Layer
from sightd.graph.symbolic import AnyOp
from sightd.graph.weights_file import WeightsFile


class LayerType(NamedTuple):
    read: Callable[[Layer, WeightsFile], AnyOp | list[AnyOp]]
    """Returns one operator, or one for each output."""
    inputs: range = range(1, 2)


def _always(op: AnyOp) -> LayerType:
    return LayerType(lambda *_: op)


_ONE_OR_TWO, _SEVERAL = range(1, 3), range(1, limits.MAX_LAYER_TENSORS + 1)
LAYER_TYPES = {
    "BatchNorm": LayerType(arithmetic.batch_norm),
    "BinaryOp": LayerType(arithmetic.binary_op, _ONE_OR_TWO),
    "Clip": LayerType(arithmetic.clip),
    "Concat": LayerType(indexing.concat, _SEVERAL),
    "Convolution": LayerType(sliding.convolution),
    "ConvolutionDepthWise": LayerType(sliding.convolution),
    "Crop": LayerType(indexing.crop, _SEVERAL),
    "Deconvolution": LayerType(sliding.deconvolution),
    "DeconvolutionDepthWise": LayerType(sliding.deconvolution),
    "Dropout": LayerType(arithmetic.dropout),
    "Eltwise": LayerType(arithmetic.eltwise, _SEVERAL[1:]),
    "Flatten": _always(DynamicReshape((-1,))),
    "HardSigmoid": LayerType(lambda layer, _: ops.HardSigmoid(layer.real(0, 0.2), layer.real(1, 0.5))),
    "HardSwish": LayerType(lambda layer, _: ops.HardSwish(layer.real(0, 0.2), layer.real(1, 0.5))),
    "InnerProduct": LayerType(sliding.inner_product),
    "Interp": LayerType(indexing.interp, _SEVERAL),
    "LRN": LayerType(sliding.local_response),
    "MatMul": LayerType(lambda layer, _: Product(layer.flag(0)), range(2, 3)),
    "MemoryData": LayerType(indexing.memory_data, range(1)),
    "Mish": _always(ops.Mish()),
    "Noop": LayerType(lambda layer, _: [ops.Identity() for _ in layer.inputs], _SEVERAL),
    "PReLU": LayerType(arithmetic.prelu),
    "Padding": LayerType(indexing.padding),
    "Permute": LayerType(indexing.permute),
    "Pooling": LayerType(sliding.pooling),
    "PriorBox": LayerType(detection.prior_box, _ONE_OR_TWO),
    "ReLU": LayerType(lambda layer, _: ops.Leaky(layer.real(0, 0))),
    "Reduction": LayerType(arithmetic.reduction),
    "Reorg": LayerType(indexing.reorg),
    "Reshape": LayerType(indexing.reshape, _SEVERAL),
    "Scale": LayerType(arithmetic.scale, _ONE_OR_TWO),
    "ShuffleChannel": LayerType(indexing.shuffle_channel),
    "Sigmoid": _always(ops.Sigmoid()),
    "Slice": LayerType(indexing.slice_),
    "Softmax": LayerType(arithmetic.softmax),
    "Split": LayerType(lambda layer, _: [ops.Identity() for _ in layer.outputs]),
    "Swish": _always(ops.Swish()),
    "TanH": _always(ops.Math("tanh")),
    "UnaryOp": LayerType(arithmetic.unary_op),
    # This is not an ncnn layer, but YOLOX's and early YOLOv5's instructions have users add it under this name.
    "YoloV5Focus": _always(SpaceToDepth(2, "xyc")),
}
