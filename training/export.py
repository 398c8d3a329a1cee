"""Writes a checkpoint's averaged network as an ncnn pair with fp16 weights, and a card for it."""

import argparse
import operator
from dataclasses import replace
from pathlib import Path

import torch
import yaml
from torch import fx, nn

from sightd.core.files import write_atomically
from sightd.graph import ops
from sightd.graph.composites.arithmetic import Merge
from sightd.graph.model import Graph, Node, YoloDecoding, YoloScale
from sightd.graph.ncnn.writer import param_text, write_bin
from sightd.graph.shapes import with_size
from sightd.graph.symbolic import AnyOp
from training.checkpoint import averaged_network, read_checkpoint
from training.layers import Unit
from training.network import SIZE, Network
from training.network_v1 import ANCHORS, SIZE_V1, NetworkV1

_NANODET_CARD = {"head": "nanodet", "logits": True, "colour": "rgb", "mean": 0, "scale": 1 / 255, "resize": "stretch"}


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, Unit) or super().is_leaf_module(module, name)


def to_graph(network: Network | NetworkV1) -> Graph:
    source, *steps, result = _Tracer().trace(network.eval()).nodes
    nodes = tuple(
        Node(step.name, _operator(step, network), tuple(source.name for source in step.all_input_nodes), step.name)
        for step in steps
    )
    grids, _ = result.args[0]
    outputs = tuple(grid.name for grid in grids)
    graph = Graph(input=source.name, channels=3, nodes=nodes, outputs=outputs, declared_size=(SIZE, SIZE))
    if isinstance(network, Network):
        return graph
    yolo = YoloDecoding(network.classes, tuple(map(YoloScale, outputs, ANCHORS))[::-1])
    return replace(graph, outputs=outputs[::-1], declared_size=(SIZE_V1, SIZE_V1), yolo=yolo)


def _operator(step: fx.Node, network: nn.Module) -> AnyOp:
    match network.get_submodule(step.target) if step.op == "call_module" else step.target:
        case Unit() as unit:
            return _convolution(
                nn.utils.fuse_conv_bn_eval(unit.conv, unit.norm), None if unit.slope == 1 else ops.Leaky(unit.slope)
            )
        case nn.Conv2d() as conv:
            return _convolution(conv, None)
        case nn.MaxPool2d(kernel_size=kernel, stride=stride, padding=padding):
            return ops.MaxPool(ops.Window((kernel, kernel), (stride, stride), padding=ops.Padding(*[padding] * 4)))
        case nn.Upsample(scale_factor=factor):
            return ops.Upsample((int(factor), int(factor)))
        case operator.add:
            return Merge()
        case torch.cat:
            return ops.Concat()
    raise SystemExit(f"{step.name} has no operator in sightd")


def _convolution(conv: nn.Conv2d, activation: ops.Activation | None) -> ops.Conv:
    weights, bias = (ops.Weights.of(tensor.detach().numpy()) for tensor in (conv.weight, conv.bias))
    down, across = conv.padding
    window = ops.Window(conv.kernel_size, conv.stride, conv.dilation, ops.Padding(down, down, across, across))
    return ops.Conv(weights, bias, window, conv.groups, activation)


def _boost(text: str) -> tuple[str, float]:
    label, _, logits = text.rpartition("=")
    return label, float(logits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("card", type=Path, help="the .yaml to write; the pair goes beside it")
    parser.add_argument(
        "--boost", type=_boost, action="append", default=[], metavar="LABEL=LOGITS", help="raise a label's scores"
    )
    arguments = parser.parse_args()
    state, param = read_checkpoint(arguments.checkpoint), arguments.card.with_suffix(".param")
    network, labels = averaged_network(state), list(state["labels"])
    card = {"version": 1, "graph": param.name, "labels": labels}
    if isinstance(network, Network):
        network.keep_classes(len(labels))
        for label, logits in arguments.boost:
            if label not in labels:
                parser.error(f"there is no label {label!r}; boost some of {', '.join(labels)}")
            for *_, last in network.heads:
                last.bias.data[labels.index(label)] += logits
        card |= _NANODET_CARD
    elif arguments.boost:
        parser.error("a checkpoint of version 1 takes no --boost")
    graph = to_graph(network)
    graph = with_size(graph, graph.declared_size)

    with write_atomically(param.with_suffix(".bin")) as file:
        write_bin(graph, file, fp16=True)
    with write_atomically(param) as file:
        file.write(param_text(graph).encode())
    with write_atomically(param.with_suffix(".yaml")) as file:
        file.write(yaml.safe_dump(card, sort_keys=False, default_flow_style=None, allow_unicode=True).encode())
    print(f"{param}: {graph.parameter_count():,} parameters, {graph.operation_count() / 1e9:.3f} GFLOP a frame")


if __name__ == "__main__":
    main()
