"""The connected regions of a mask."""

import numpy as np
from numpy.typing import NDArray

from sightd.imaging.morphology import Mask

Indices = NDArray[np.intp]


def connected_regions(mask: Mask) -> tuple[Indices, Indices]:
    """Returns each region's left, top, right and bottom, and its cell count. Diagonal neighbours are connected."""
    pitch = mask.shape[1] + 2
    padded = np.zeros((mask.shape[0], pitch), np.bool_)
    padded[:, 1:-1] = mask
    flat = padded.reshape(-1)
    edges = np.flatnonzero(flat[1:] != flat[:-1])
    if not len(edges):
        return np.empty((0, 4), np.intp), np.empty(0, np.intp)
    starts, ends = edges[::2], edges[1::2]
    roots = _join_runs(starts, ends, pitch)
    order = np.argsort(roots, kind="stable")
    firsts = np.flatnonzero(roots[order] == order)
    rows, lefts = np.divmod(starts[order], pitch)
    lengths = (ends - starts)[order]
    boxes = (
        np.minimum.reduceat(lefts, firsts),
        rows[firsts],
        np.maximum.reduceat(lefts + lengths, firsts),
        np.maximum.reduceat(rows, firsts) + 1,
    )
    return np.array(boxes).T, np.add.reduceat(lengths, firsts)


def _join_runs(starts: Indices, ends: Indices, pitch: int) -> Indices:
    """Returns, for each run of cells in a row, the first run of its region."""
    first_above = np.searchsorted(ends, starts - pitch)
    counts = np.searchsorted(starts, ends - pitch, "right") - first_above
    roots = np.arange(len(starts))
    lower = np.repeat(roots, counts)
    upper = np.arange(len(lower)) + np.repeat(first_above - np.cumsum(counts) + counts, counts)
    while len(lower):
        roots[np.maximum(lower, upper)] = np.minimum(lower, upper)
        while ((further := roots[roots]) != roots).any():
            roots = further
        lower, upper = roots[lower], roots[upper]
        apart = lower != upper
        lower, upper = lower[apart], upper[apart]
    return roots
