"""Assembles the OpenCL C source of a launch."""

import functools
import re
from collections.abc import Iterable
from importlib.resources import files

import numpy as np

from sightd.backends.opencl.cache import digest
from sightd.backends.opencl.launch import Launch, Sizes

_FOLDER = files("sightd.backends.opencl") / "kernels"


def source_of(launch: Launch) -> str:
    fields = (name if isinstance(size, int) else f"{name}[{len(size)}]" for name, size in launch.sizes.items())
    sizes = _initialiser(launch.sizes.values()) if launch.specialised else "given"
    lines = [
        *(
            f"#define {name} {value if isinstance(value, str) else int(value)}"
            for name, value in launch.defines.items()
        ),
        f"typedef struct {{ int {', '.join(fields)}; }} Sizes;",
        f"#define SIZES(given) {sizes}",
    ]
    return "\n".join([*lines, _text("common.h"), _text(f"{launch.kernel}.cl")])


def sizes_argument(sizes: Sizes) -> bytes:
    return np.hstack(list(sizes.values())).astype(np.int32).tobytes()


@functools.cache
def kernels_digest() -> str:
    return digest(sorted((file.name, file.read_bytes()) for file in _FOLDER.iterdir() if file.is_file()))


def _initialiser(values: Iterable[int | tuple[int, ...]]) -> str:
    return f"{{{', '.join(str(value) if isinstance(value, int) else _initialiser(value) for value in values)}}}"


@functools.cache
def _text(name: str) -> str:
    """Resolves includes, since drivers fail on spaces in paths and their caches miss a changed header."""
    return re.sub(r'^#include "(.+)"$', lambda match: _text(match[1]), (_FOLDER / name).read_text("utf-8"), flags=re.M)
