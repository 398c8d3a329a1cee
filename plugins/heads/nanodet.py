"""The head of NanoDet and NanoDet-Plus: class scores, then bins for the distance to each edge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

from annotated_types import Ge, Le

from sightd.core.options import Fraction
from sightd.core.records import Floats, Size
from sightd.plugins.heads.arithmetic import boxes_from_bins
from sightd.plugins.heads.checks import check_classes, wrong_outputs
from sightd.plugins.heads.table_head import TableHead
from sightd.plugins.heads.tables import Strides, Table, anchorless_tables, list_table, stride_of
from sightd.plugins.protocols import Blob


@dataclass(frozen=True)
class NanodetOptions:
    bins: Annotated[int, Ge(2), Le(256)] = 8
    logits: bool = False
    """True where the graph leaves out the sigmoids."""
    offset: Fraction | None = None
    """How far into its cell a distance starts: by default 0.5 for NanoDet's pairs of outputs, and otherwise 0."""
    strides: Strides = ()


def stride_pairs(blobs: Sequence[Blob], size: Size) -> dict[int, list[Blob]]:
    """Returns the original NanoDet's two matrices for each stride, or nothing if the blobs have another layout."""
    pairs: dict[int, list[Blob]] = {}
    for blob in blobs:
        if len(blob.shape) != 2 or not (stride := stride_of(blob.shape[0], size)):
            return {}
        pairs.setdefault(stride, []).append(blob)
    return pairs if all(len(pair) == 2 for pair in pairs.values()) else {}


class NanodetHead(TableHead):
    Options: ClassVar[type] = NanodetOptions
    takes_windows = True

    def __init__(self, options: NanodetOptions, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        box_fields, pairs = 4 * options.bins, stride_pairs(blobs, size)
        if pairs:
            tables = _paired_tables(pairs, size, box_fields, classes)
        else:
            tables = anchorless_tables(blobs, size, options.strides, decoded=False) or []
            for table in tables:
                check_classes(table.blob, table.fields, box_fields, classes)
        if not tables:
            joined, split = f"(cells, classes + {box_fields})", f"(cells, classes) and (cells, {box_fields})"
            raise wrong_outputs("NanoDet", f"one {joined}, or for each stride such a grid or {split}", blobs)
        self._offset = (0.5 if pairs else 0) if options.offset is None else options.offset
        super().__init__(tables, slice(classes), None, logits=options.logits)

    def _boxes(self, rows: Floats, geometry: Floats) -> Floats:
        return boxes_from_bins(rows[:, self._classes.stop :], geometry, self._offset)


def _paired_tables(pairs: dict[int, list[Blob]], size: Size, box_fields: int, classes: int) -> list[Table]:
    tables = []
    for stride, pair in pairs.items():
        # The sort is stable, so where both are equally wide the scores are the first, as NanoDet exports them.
        scores, bins = sorted(pair, key=lambda blob: blob.shape[1] == box_fields)
        if bins.shape[1] != box_fields:
            return []
        check_classes(scores, scores.shape[1], 0, classes)
        tables.append(list_table(scores, size, [stride]).beside(list_table(bins, size, [stride])))
    return tables
