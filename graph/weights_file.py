"""Hands out the arrays of a weights file in order, and checks its length before anything is read."""

import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sightd.core import limits
from sightd.core.errors import ModelChangedError, ModelError
from sightd.core.files import open_file
from sightd.core.records import Floats, Shape
from sightd.graph.ops import Weights
from sightd.graph.sniff import check_is_weights

Reader = Callable[[], NDArray[Any]]


class WeightsFile:
    """An open weights file. With no path it stands for absent weights: shapes are known, and reading is an error."""

    def __init__(self, path: Path | None, graph_path: Path) -> None:
        self.path = path
        self._graph_path = graph_path
        self._offset = 0
        self._values = 0
        if path is not None:
            check_is_weights(path)
            # The file stays open, so that one which is replaced on disk cannot mix into a loaded graph.
            self._file = open_file(path, ModelError)
            weakref.finalize(self, self._file.close)
            self._opened = self._identity()

    def take(self, dtype: str, count: int, layer: str) -> Reader:
        """Claims the next `count` values, and the padding up to a multiple of four bytes."""
        offset, length = self._offset, count * np.dtype(dtype).itemsize
        self._offset += -(-length // 4) * 4
        self._check_reaches(self._offset, layer)
        return self.reader(offset, dtype, count, layer)

    def reader(self, offset: int, dtype: str, count: int, layer: str) -> Reader:
        self._check_reaches(offset + count * np.dtype(dtype).itemsize, layer)
        return lambda: self._read(offset, np.empty(count, dtype))

    def contents(self, limit: int) -> bytes:
        if self._opened[0] > limit:
            raise ModelError(f"{self.path} is larger than the limit of {limit:,} bytes for such a file")
        try:
            return os.pread(self._file.fileno(), self._opened[0], 0)
        except OSError as cause:
            raise ModelError(f"cannot read {self.path}: {cause.strerror}") from None

    def _check_reaches(self, end: int, layer: str) -> None:
        if self.path is not None and end > self._opened[0]:
            raise ModelError(
                f"{self.path} ends after {self._opened[0]:,} bytes, but {layer} needs those up to "
                f"{end:,}: it is cut short, or not the partner of {self._graph_path.name}"
            )

    def weights(self, shape: Shape, layer: str, read: Reader, *, allow_infinity: bool = False) -> Weights:
        def read_checked() -> Floats:
            with np.errstate(all="ignore"):
                values = read().astype(np.float32, copy=False).reshape(shape)
            if np.isnan(values).any() if allow_infinity else not np.isfinite(values).all():
                raise ModelError(
                    f"{self.path}: {layer} has weights that are NaN or infinite: "
                    f"the file is damaged, or not the partner of {self._graph_path.name}"
                )
            return values

        result = Weights(shape, read_checked)
        self._values += result.size
        if self._values > limits.MAX_WEIGHTS:
            raise ModelError(f"{self._graph_path}: {layer} passes the limit of {limits.MAX_WEIGHTS:,} weights")
        return result

    def check_fully_read(self) -> None:
        if self.path is not None and self._offset != self._opened[0]:
            raise ModelError(
                f"{self.path} has {self._opened[0]:,} bytes, but {self._graph_path.name} uses {self._offset:,} "
                f"and leaves {self._opened[0] - self._offset:,} spare: they are not partners"
            )

    def _identity(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    def _read(self, offset: int, values: NDArray[Any]) -> NDArray[Any]:
        if self.path is None:
            raise ModelError(f"{self._graph_path} was loaded without weights")
        try:
            length = os.preadv(self._file.fileno(), [values.data], offset)
        except OSError as cause:
            raise ModelError(f"cannot read {self.path}: {cause.strerror}") from None
        if length != values.nbytes or self._identity() != self._opened:
            raise ModelChangedError(f"{self.path} changed while it was in use; load the model again")
        return values
