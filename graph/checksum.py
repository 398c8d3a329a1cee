"""A checksum of a sized graph and its weights, for use as a cache key."""

import hashlib
import zlib
from dataclasses import fields, is_dataclass

import numpy as np

from sightd.graph.model import SizedGraph
from sightd.graph.ops import Weights


def checksum(graph: SizedGraph) -> str:
    summary = graph.shapes[graph.input], graph.outputs, [_summary(node) for node in graph.nodes]
    return hashlib.sha256(repr(summary).encode()).hexdigest()


def _summary(value: object) -> object:
    if isinstance(value, Weights):
        return _summary(value.read())
    if isinstance(value, np.ndarray):
        # CRC-32 is several times as fast as SHA-256 on a board, and nobody gains from forging it.
        return value.shape, zlib.crc32(np.ascontiguousarray(value).data)
    if is_dataclass(value):
        return type(value).__name__, [_summary(getattr(value, field.name)) for field in fields(value) if field.compare]
    return value
