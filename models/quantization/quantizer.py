"""Calibrates a graph on pictures, and plans its quantization."""

import bisect
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from sightd.core.records import Floats
from sightd.graph import ops
from sightd.graph.model import SizedGraph
from sightd.imaging.network_input import InputSpec
from sightd.models.quantization import statistics
from sightd.models.quantization.equalization import channel_factors, equalized
from sightd.models.quantization.placement import Plan, integer_nodes, only_read_by, read_by, shared_levels
from sightd.models.quantization.rounding import levels_before, quantized_conv
from sightd.models.quantization.samples import Sample, built_in_samples, spread
from sightd.models.quantization.sensitivity import NoiseMeter, smooth_convolutions, tolerable_layers

MAX_NOISE = 0.012
"""The power of the error in the last layers, as a share of their signal's. That costs about 0.005 of mAP@0.5."""
_MEAN_PICTURES, _TRIAL_PICTURES = 16, 3


@dataclass(frozen=True)
class Calibration:
    factors: dict[str, Floats]
    plan: Plan

    def apply(self, graph: SizedGraph) -> SizedGraph:
        return self.plan.apply(equalized(graph, self.factors))


def calibrate(
    graph: SizedGraph, samples: Sequence[Sample], spec: InputSpec, compile_graph: statistics.Compile
) -> Calibration:
    """Takes a prepared graph of floats."""

    def images(chosen: Sequence[Sample], title: str) -> Iterator[Floats]:
        return (sample.tensor(spec) for sample in tqdm(chosen, title, unit=" pictures", disable=None))

    built_in, layers = built_in_samples(spec), smooth_convolutions(graph)
    readers = integer_nodes(graph, layers)
    tensors = read_by(graph, readers)
    lows, highs = statistics.extremes(graph, tensors, images([*samples, *built_in], "calibrating"), compile_graph)
    factors = channel_factors(graph, {name: _headroom(lows[name], highs[name]) for name in tensors})
    graph = equalized(graph, factors)
    # No range is clipped. The rare large values are the objects, and losing them costs more than finer levels gain.
    ranges = {
        name: (float((lows[name] * factors[name]).min()), float((highs[name] * factors[name]).max()))
        for name in tensors
    }
    levels = shared_levels(graph, readers, ranges)

    inputs = {name: levels[name] for name in read_by(graph, layers)}
    means = statistics.means(graph, inputs, images(spread(samples, _MEAN_PICTURES), "correcting"), compile_graph)
    convolutions = {
        node.output: quantized_conv(conv, *means[node.inputs[0]])
        for node, conv in graph.convolutions()
        if node.output in readers
    }
    rounded = only_read_by(graph, readers)
    tables = {
        name: levels_before(conv.activation, levels[name])
        for name, conv in convolutions.items()
        if name in rounded and conv.activation and not isinstance(conv.activation, ops.Leaky | ops.Clip)
    }

    trial = [sample.tensor(spec) for sample in (*spread(samples, _TRIAL_PICTURES), built_in[0])]
    meter = NoiseMeter(graph, trial, compile_graph)
    with tqdm(desc="trying layers", unit=" trials", disable=None) as progress:

        def noise_of(plan: Plan) -> float:
            progress.update()
            return meter.noise(plan.apply(graph))

        return Calibration(factors, _within_limit(graph, Plan(levels, convolutions, tables), noise_of))


def _headroom(lows: Floats, highs: Floats) -> Floats:
    """Returns how many times each channel could grow, before it passes the tensor's range on either side."""
    sides = np.maximum([-lows, highs], np.finfo(np.float32).tiny)
    shares = sides / np.maximum(sides.max(axis=1, keepdims=True), sides.max() / ops.INT8_LIMIT)
    return np.asarray(1 / np.maximum(shares.max(axis=0), 1e-6), np.float32)


def _within_limit(graph: SizedGraph, plan: Plan, noise_of: Callable[[Plan], float]) -> Plan:
    def layers_noise(layers: Collection[str]) -> float:
        return noise_of(plan.limited_to(layers))

    products = {name: conv.weights.size * math.prod(graph.shapes[name][1:]) for name, conv in plan.layers.items()}
    # Any layer in floats also costs a conversion on each side.
    overhead = sum(products.values()) / max(len(products), 1)
    layers = tolerable_layers({name: count + overhead for name, count in products.items()}, layers_noise, MAX_NOISE)
    # Tables get what is left of the limit. An activation bends near 0, so the finest ones do the least harm.
    tables = sorted((name for name in layers if name in plan.tables), key=lambda name: plan.tables[name].scale)
    counts = range(1, len(tables) + 1)
    count = bisect.bisect(counts, MAX_NOISE, key=lambda count: noise_of(plan.limited_to(layers, tables[:count])))
    return plan.limited_to(layers, tables[:count])
