"""The checks of outputs that all heads share. Each error says what was found and what was expected."""

from collections.abc import Sequence

from sightd.core.errors import ModelError
from sightd.plugins.protocols import Blob, LabelCountError

_BLOBS_SHOWN = 8


def listed(blobs: Sequence[Blob]) -> str:
    return ", ".join(map(str, blobs[:_BLOBS_SHOWN])) + (", ..." if len(blobs) > _BLOBS_SHOWN else "")


def wrong_outputs(family: str, expected: str, blobs: Sequence[Blob]) -> ModelError:
    return ModelError(f"the {family} head reads {expected}, not {listed(blobs)}", "head")


def check_classes(blob: Blob, fields: int, others: int, labels: int) -> None:
    """Checks the number of labels. Of the blob's `fields` values for each box, `others` are not class scores."""
    has = f"the output {blob} has {fields} values for each box"
    if fields <= others:
        raise ModelError(f"{has}, but this head needs {others} and then one for each class", "head")
    if (classes := fields - others) != labels:
        raise LabelCountError(f"{has}, but {labels} labels need {others + labels}; give {classes} labels", classes)
