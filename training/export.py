"""Writes a checkpoint's averaged network as an ncnn pair with fp16 weights, and a card for it."""

import argparse
import operator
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
from training.network import ANCHORS, SIZE, SLOPE, Network, Unit
from training.train import read_checkpoint


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, Unit) or super().is_leaf_module(module, name)


def to_graph(network: Network, classes: int) -> Graph:
    source, *steps, result = _Tracer().trace(network.eval()).nodes
    nodes = tuple(
        Node(step.name, _operator(step, network), tuple(source.name for source in step.all_input_nodes), step.name)
        for step in steps
    )
    grids, _ = result.args[0]
    scales = tuple(YoloScale(grid.name, anchors) for grid, anchors in zip(grids, ANCHORS, strict=True))[::-1]
    return Graph(
        input=source.name,
        channels=3,
        nodes=nodes,
        outputs=tuple(scale.tensor for scale in scales),
        declared_size=(SIZE, SIZE),
        yolo=YoloDecoding(classes, scales),
    )


def _operator(step: fx.Node, network: Network) -> AnyOp:
    match network.get_submodule(step.target) if step.op == "call_module" else step.target:
        case Unit() as unit:
            return _convolution(
                nn.utils.fuse_conv_bn_eval(unit.conv, unit.norm), None if unit.linear else ops.Leaky(SLOPE)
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


def load_network(checkpoint: Path) -> tuple[Network, list[str]]:
    state = read_checkpoint(checkpoint)
    network = Network(len(state["labels"]))
    network.load_state_dict(state["average"])
    return network.eval(), list(state["labels"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("card", type=Path, help="the .yaml to write; the pair goes beside it")
    arguments = parser.parse_args()
    network, labels = load_network(arguments.checkpoint)
    graph, param = with_size(to_graph(network, len(labels)), (SIZE, SIZE)), arguments.card.with_suffix(".param")

    with write_atomically(param.with_suffix(".bin")) as file:
        write_bin(graph, file, fp16=True)
    with write_atomically(param) as file:
        file.write(param_text(graph).encode())
    with write_atomically(param.with_suffix(".yaml")) as file:
        card = {"version": 1, "graph": param.name, "labels": labels}
        file.write(yaml.safe_dump(card, sort_keys=False, default_flow_style=None, allow_unicode=True).encode())
    print(f"{param}: {graph.parameter_count():,} parameters, {graph.operation_count() / 1e9:.3f} GFLOP a frame")


if __name__ == "__main__":
    main()
