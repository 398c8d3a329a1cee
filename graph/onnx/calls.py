"""One ONNX node with the values of its inputs, as the function that converts it sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from sightd.core import limits
from sightd.core.errors import excerpt
from sightd.graph.onnx.file import OnnxNode
from sightd.graph.onnx.values import Emit, Value, without_batch
from sightd.graph.symbolic import ShapeError

T = TypeVar("T")


class UnsupportedError(Exception):
    """A form of an operator that sightd does not run. The text follows the operator's name."""


@dataclass(frozen=True)
class Call:
    node: OnnxNode
    inputs: Sequence[Value | None]
    opset: int
    emit: Emit
    place: str

    def __getitem__(self, index: int) -> Value:
        if (value := self.optional(index)) is None:
            raise ShapeError(f"its input {index + 1} is missing")
        return value

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def all_inputs(self) -> list[Value]:
        return [self[index] for index in range(max(1, len(self.inputs)))]

    def computed(self, value: Value) -> Value:
        """Leaves a constant to the engine, which folds it later, for operators that a trace cannot compute."""
        return Value(value.shape, value.dtype, value.tensor(self.emit, without_batch(value.shape)))

    def attribute(self, name: str, kind: type[T], default: T | None = None) -> T:
        if not isinstance(value := self.node.attributes.get(name, default), kind):
            raise ShapeError(f"its attribute {name} is missing or of the wrong type")
        return value

    def integer(self, name: str, default: int | None = None) -> int:
        return self.attribute(name, int, default)

    def real(self, name: str, default: float) -> float:
        return self.attribute(name, float, default)

    def choice(self, name: str, *choices: str) -> str:
        """The first choice is the default."""
        if (value := self.attribute(name, str, choices[0])) not in choices:
            raise UnsupportedError(f"with {name} {excerpt(value)}")
        return value

    def reals(self, name: str, index: int | None = None) -> tuple[float, ...]:
        """Returns numbers that older opsets give as an attribute, and newer ones as the input at `index`."""
        if index is not None and (value := self.optional(index)):
            if value.size > limits.MAX_LAYER_TENSORS:
                raise ShapeError(f"it has {value.size:,} values for {name}")
            return tuple(value.array().ravel().tolist())
        stated = self.node.attributes.get(name, ())
        return (stated,) if isinstance(stated, int | float) else self.attribute(name, tuple, ())

    def integers(self, name: str, index: int | None = None) -> tuple[int, ...]:
        return tuple(map(int, self.reals(name, index)))


Converter = Callable[[Call], Value | Sequence[Value]]
