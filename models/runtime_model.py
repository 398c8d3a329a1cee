"""A model that a runtime plugin loads and runs, behind the interface of a compiled program."""

import glob
import os
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from sightd.core.errors import DeviceError, ModelError, SightdError
from sightd.core.files import open_file
from sightd.core.records import Floats
from sightd.core.registry import place_fault
from sightd.models.autodetect.alternatives import possible_decoders
from sightd.models.cards.card import ModelCard
from sightd.models.cards.label_files import label_choices
from sightd.plugins.protocols import InputType, Layout
from sightd.plugins.registry import RUNTIMES

_RAW_PIXELS = {"mean": (0.0,), "scale": (1.0,)}


class RuntimeProgram:
    def __init__(self, card: ModelCard, threads: int) -> None:
        assert card.runtime is not None
        assert card.files is not None
        self.backend, path = card.runtime.name, card.files.graph
        open_file(path, ModelError).close()
        runtime_type = RUNTIMES.load(self.backend)
        try:
            self._runtime = runtime_type(path, card.runtime.options, threads)
            self._input, self.blobs = self._runtime.input, list(self._runtime.outputs)
        except Exception as cause:
            reason = cause if isinstance(cause, SightdError) else place_fault(cause)
            problem = f'the runtime "{self.backend}" cannot load {path}: {reason}'
            if problems := describe_devices(self.backend)[1]:
                raise DeviceError("; ".join([problem, *problems])) from None
            raise ModelError(problem) from None
        self._check_input(card)

    @property
    def takes_pixels(self) -> bool:
        return self._input.dtype == "uint8"

    def complete(self, card: ModelCard) -> ModelCard:
        """Fits the card to what only the loaded file shows: its input's type, and its number of classes."""
        if self.takes_pixels:
            # Such a model normalises the pixels itself.
            raw: dict[str, Any] = {key: value for key, value in _RAW_PIXELS.items() if key in card.guessed}
            card = replace(card, preprocessing=replace(card.preprocessing, **raw), guessed=card.guessed - raw.keys())
        choices = (replace(card, labels=labels) for labels in label_choices(card.labels))
        return next((choice for choice in choices if possible_decoders(choice, self.blobs)), card)

    def run(self, image: Floats) -> dict[str, Floats]:
        values = image.transpose(1, 2, 0) if self._input.layout == "hwc" else image
        if self.takes_pixels:
            values = np.clip(np.rint(values), 0, 255)
        results = self._runtime.run(np.ascontiguousarray(values, self._input.dtype))
        # Copied, since a driver may write the next frame's results to the same buffers.
        outputs = {blob.name: np.array(results.get(blob.name, ()), np.float32) for blob in self.blobs}
        for blob in self.blobs:
            if (shape := outputs[blob.name].shape) != tuple(blob.shape):
                raise ModelError(f'the runtime "{self.backend}" declares the output {blob}, but gave {shape}')
        return outputs

    def _check_input(self, card: ModelCard) -> None:
        shape, dtype, layout = tuple(self._input.shape), self._input.dtype, self._input.layout
        if len(shape) != 3 or dtype not in get_args(InputType) or layout not in get_args(Layout):
            wanted = f"three sides, {' or '.join(get_args(InputType))}, and {' or '.join(get_args(Layout))}"
            raise ModelError(f'the input of the runtime "{self.backend}" must have {wanted}, not {self._input}')
        channels, height, width = shape if layout == "chw" else (shape[2], *shape[:2])
        if (width, height) != card.size:
            raise ModelError(f'{card.name} takes {width}x{height}; state that as the "size" in its card')
        if channels != card.preprocessing.channels:
            raise ModelError(f"{card.name} reads {channels} channels, which is not {card.preprocessing.colour}")


def device_nodes(runtime: str) -> list[str]:
    """Returns those of the runtime's device nodes that this machine has."""
    return sorted(node for pattern in RUNTIMES.load(runtime).devices for node in glob.glob(pattern))


def describe_devices(runtime: str) -> tuple[list[str], list[str]]:
    """Returns its device nodes, and why none can be used. Of the kinds that a runtime lists, it needs only one."""
    patterns, nodes = RUNTIMES.load(runtime).devices, device_nodes(runtime)
    if patterns and not nodes:
        return [], [f"there is no {' or '.join(patterns)}; is the device connected, and its driver installed?"]
    if nodes and not any(os.access(node, os.R_OK | os.W_OK) for node in nodes):
        return nodes, [f"this user may not open {nodes[0]}; join its group, or give it one with a udev rule"]
    return nodes, []
