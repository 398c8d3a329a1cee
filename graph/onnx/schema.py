"""Loads the messages of the ONNX format without the rest of the onnx package.

Importing the package would cost each process that reads a model 12 MB for good, mostly for a checker and the
definitions of all operators. The messages are one generated module, which needs only protobuf.
"""

import functools
import importlib.util
from pathlib import Path
from types import ModuleType

from sightd.core.errors import ModelError

_MODULE = "onnx_ml_pb2"


def require_onnx(task: str) -> Path:
    """Returns the package's folder."""
    if not (spec := importlib.util.find_spec("onnx")) or not spec.origin:
        raise ModelError(f"{task} needs the onnx package; run: pip install 'sightd[onnx]'")
    return Path(spec.origin).parent


@functools.cache
def load_messages(package: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(_MODULE, package / f"{_MODULE}.py")
    assert spec is not None
    assert spec.loader is not None
    spec.loader.exec_module(messages := importlib.util.module_from_spec(spec))
    return messages
