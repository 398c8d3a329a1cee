"""The syntax of a .param file: a header, then one layer a line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from sightd.core import limits
from sightd.core.errors import ModelError, excerpt
from sightd.graph.numbers import parse_number

MAGIC = "7767517"
ARRAY_KEY = -23300
"""An array with id n is written under the key ARRAY_KEY - n, with its length first."""
UNSET = -233
"""Marks a value that is left open, or computed from the input."""

Number = int | float
Value = Number | list[Number] | str

_TOKEN = re.compile(r'(?:[^\s"]|"[^"]*"|")+')
_COMMA_ADVICE = "if these are decimal commas, write points (convert the model again with LC_ALL=C)"

T = TypeVar("T")


class UnsupportedError(Exception):
    """The layer is valid ncnn, in a form that sightd cannot run. The message is shown after the layer's type."""


@dataclass(frozen=True)
class Layer:
    kind: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    values: dict[int, Value]
    place: str

    @property
    def title(self) -> str:
        return f"layer {self.name}"

    def error(self, problem: str) -> ModelError:
        return ModelError(f"{self.place}: {self.kind} {self.name}: {problem}")

    def number(self, key: int, default: Number) -> Number:
        value = self.values.get(key, default)
        if isinstance(value, list):
            raise self.error(f"{key}={','.join(map(str, value[:4]))} must be one number; {_COMMA_ADVICE}")
        if isinstance(value, str):
            raise self.error(f"{key}={excerpt(value)} must be a number")
        return value

    def integer(self, key: int, default: int, meaning: str, low: int, high: int) -> int:
        value = self.number(key, default)
        if not isinstance(value, int) or not low <= value <= high:
            raise self.error(f"{key}={value} ({meaning}) must be a whole number from {low:,} to {high:,}")
        return value

    def real(self, key: int, default: float) -> float:
        return float(self.number(key, default))

    def flag(self, key: int, default: bool = False) -> bool:
        return bool(self.integer(key, default, "a switch", 0, 1))

    def count(self, key: int, meaning: str, default: int = 0, high: int = limits.MAX_CHANNELS) -> int:
        return self.integer(key, default, meaning, 1, high)

    def choice(self, key: int, meaning: str, choices: Sequence[T]) -> T:
        return choices[self.integer(key, 0, meaning, 0, len(choices) - 1)]

    def refuse(self, key: int, form: str, neutral: int = 0) -> None:
        if self.number(key, neutral) != neutral:
            raise UnsupportedError(form)

    def expect_inputs(self, count: int) -> None:
        if len(self.inputs) != count:
            raise self.error(f"needs {count} input(s) with these settings, but has {len(self.inputs)}")

    def integers(self, key: int) -> list[int]:
        values = [value for value in self.array(key) if isinstance(value, int)]
        if len(values) < len(self.array(key)):
            raise self.error(f"the array {ARRAY_KEY - key} must hold whole numbers")
        return values

    def array(self, key: int) -> list[Number]:
        value = self.values.get(key, [])
        if not isinstance(value, list):
            raise self.error(f"{key}={value} must be an array, such as {ARRAY_KEY - key}=1,{value}")
        return value


def parse_param(text: str, path: Path) -> list[Layer]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    layer_count, blob_count, header_lines = _parse_header(lines, path)
    body = lines[header_lines:]
    layers = [_parse_layer(line, f"{path}:{number}") for number, line in body[:layer_count]]
    header = f"{path}:{lines[header_lines - 1][0]}"
    if len(body) < layer_count:
        raise ModelError(
            f"{header}: declares {layer_count} layers, but {len(body)} follow; "
            "the file is cut short or the count is wrong"
        )
    if len(body) > layer_count:
        number, line = body[layer_count]
        raise ModelError(
            f"{path}:{number}: {excerpt(line.strip())} follows the {layer_count} layers that the header declares; "
            "correct the count or, if this is text from a web page, download the raw file"
        )
    # A count that is too high is harmless, and ncnn's own optimiser leaves such counts.
    if (blobs := sum(len(layer.outputs) for layer in layers)) > blob_count:
        raise ModelError(f"{header}: declares {blob_count} blobs, but the layers write {blobs}; correct the count")
    return layers


def _parse_header(lines: list[tuple[int, str]], path: Path) -> tuple[int, int, int]:
    first, *counts = lines[0][1].split()
    if first != MAGIC:
        if found := next((number for number, line in lines if MAGIC in line), None):
            raise ModelError(
                f"{path}:{found}: the graph starts here, after other text, as when it is copied "
                "from a web page; download the raw file instead"
            )
        raise ModelError(f"{path}:{lines[0][0]}: not an ncnn graph: it starts with {excerpt(first)}, not {MAGIC}")
    used = 1 if counts or len(lines) == 1 else 2
    counts = counts or lines[used - 1][1].split()
    place = f"{path}:{lines[used - 1][0]}"
    match [parse_number(count) for count in counts]:
        case [int(layers), int(blobs)] if layers > 0 and blobs > 0:
            if layers > limits.MAX_LAYERS or blobs > limits.MAX_CONNECTIONS:
                raise ModelError(
                    f"{place}: declares {layers:,} layers and {blobs:,} blobs; "
                    f"the limits are {limits.MAX_LAYERS:,} and {limits.MAX_CONNECTIONS:,}"
                )
            return layers, blobs, used
    raise ModelError(f"{place}: expected the counts of layers and blobs, found {excerpt(' '.join(counts))}")


def _parse_layer(line: str, place: str) -> Layer:
    tokens = _TOKEN.findall(line)
    match [parse_number(token) for token in tokens[2:4]]:
        case [int(reads), int(writes)] if min(reads, writes) >= 0 and max(reads, writes) <= limits.MAX_LAYER_TENSORS:
            blobs = tuple(tokens[4 : 4 + reads + writes])
        case _:
            raise ModelError(
                f"{place}: expected a layer's type, its name and its counts of inputs and outputs "
                f"(0 to {limits.MAX_LAYER_TENSORS}), found {excerpt(' '.join(tokens[:4]), 60)}"
            )
    if not "".join([*tokens[:2], *blobs]).isprintable():
        raise ModelError(f"{place}: a name holds control characters; the file is damaged")
    layer = Layer(tokens[0], tokens[1], blobs[:reads], blobs[reads:], {}, place)
    if len(blobs) < reads + writes or any(re.match(r"-?[0-9]+=", blob) for blob in blobs):
        raise layer.error(f"declares {reads} inputs and {writes} outputs, but names fewer blobs")
    for token in tokens[4 + len(blobs) :]:
        key, value = _parse_pair(token, layer)
        layer.values[key] = value
    return layer


def _parse_pair(token: str, layer: Layer) -> tuple[int, Value]:
    key_text, _, text = token.partition("=")
    key = parse_number(key_text)
    if not isinstance(key, int) or not text or not (0 <= key < 32 or 0 <= ARRAY_KEY - key < 32):
        raise layer.error(f"expected id=value with an id from 0 to 31, found {excerpt(token)}")
    if key >= 0 and (text[0].isalpha() or text[0] == '"'):
        return key, text.strip('"')
    items = [parse_number(item) for item in text.removesuffix(",").split(",")]
    numbers = [item for item in items if item is not None]
    if len(numbers) < len(items):
        raise layer.error(f"{excerpt(token)} holds something that is not a number")
    if key >= 0:
        return key, numbers if "," in text else numbers[0]
    if numbers[0] != len(numbers) - 1:
        advice = _COMMA_ADVICE if numbers[0] < len(numbers) else "is the file cut short?"
        raise layer.error(f"{excerpt(token)} declares {numbers[0]} values, but has {len(numbers) - 1}; {advice}")
    return ARRAY_KEY - key, numbers[1:]
