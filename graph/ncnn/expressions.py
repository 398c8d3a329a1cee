"""Parses lists of lengths that are computed from shapes, such as "-1,*(0h,2),+(1c,2)"."""

import math
import operator
import re
from collections.abc import Callable, Sequence

from sightd.core.errors import excerpt
from sightd.core.records import Shape
from sightd.graph.composites.indexing import Side
from sightd.graph.ncnn.param import Layer, UnsupportedError
from sightd.graph.numbers import parse_number
from sightd.graph.symbolic import ShapeError

_Term = Callable[[Sequence[Shape]], float]

AXIS_NAMES = {1: "w", 2: "hw", 3: "chw", 4: "cdhw"}
"""The names of the axes for each rank, in NumPy's order."""
_MAX_LENGTH = 255


def _integer_quotient(a: float, b: float) -> float:
    """As in C, a quotient of two integers is rounded towards zero."""
    return math.trunc(a / b) if isinstance(a, int) and isinstance(b, int) else a // b


_FUNCTIONS: dict[tuple[str, int], Callable[..., float]] = {
    ("+", 2): operator.add,
    ("-", 2): operator.sub,
    ("*", 2): operator.mul,
    ("/", 2): operator.truediv,
    ("//", 2): _integer_quotient,
    ("min", 2): min,
    ("max", 2): max,
    ("pow", 2): math.pow,
    ("fmod", 2): math.fmod,
    ("remainder", 2): operator.mod,
    ("floor", 1): math.floor,
    ("ceil", 1): math.ceil,
    ("trunc", 1): math.trunc,
    ("round", 1): lambda x: math.copysign(math.floor(abs(x) + 0.5), x),
    ("abs", 1): abs,
    ("neg", 1): operator.neg,
    ("square", 1): lambda x: x * x,
    ("sign", 1): lambda x: (x > 0) - (x < 0),
    ("reciprocal", 1): lambda x: 1 / x,
    ("rsqrt", 1): lambda x: 1 / math.sqrt(x),
    ("sqrt", 1): math.sqrt,
    ("exp", 1): math.exp,
    ("log", 1): math.log,
    ("log10", 1): math.log10,
    ("and", 2): lambda a, b: int(a) & int(b),
    ("or", 2): lambda a, b: int(a) | int(b),
    ("xor", 2): lambda a, b: int(a) ^ int(b),
    # ldexp raises an overflow where a huge shift would fill the memory.
    ("lshift", 2): lambda a, b: int(math.ldexp(int(a), int(b))),
    ("rshift", 2): lambda a, b: int(a) >> int(b),
}


def named_side(shape: Shape, name: str) -> int:
    """An axis that the shape lacks has a length of 1."""
    return dict(zip(AXIS_NAMES[len(shape)], shape, strict=True)).get(name, 1)


def side_of(index: int, name: str) -> Callable[[Sequence[Shape]], int]:
    return lambda shapes: named_side(shapes[index], name)


def read_expressions(layer: Layer, key: int) -> list[Side]:
    """Returns an empty list if the key is missing."""
    if (text := layer.values.get(key, "")) == "":
        return []
    if not isinstance(text, str) or len(text) > _MAX_LENGTH:
        raise layer.error(f"{key}= must be a quoted expression of at most {_MAX_LENGTH} characters")
    # The tokens are reversed, so that pop() gives the next one. The bracket closes the whole list.
    tokens = [")", *reversed(re.findall(r"[(),]|[^(),\s]+", text))]
    try:
        terms = _list(tokens, layer)
    except IndexError:
        terms = []
    if tokens or not terms:
        raise layer.error(f"{key}={excerpt(text)} is not a list of lengths that its {len(layer.inputs)} inputs give")
    return [_whole(term, text) for term in terms]


def _list(tokens: list[str], layer: Layer) -> list[_Term]:
    terms = [_term(tokens, layer)]
    while (token := tokens.pop()) != ")":
        if token != ",":
            raise IndexError
        terms.append(_term(tokens, layer))
    return terms


def _term(tokens: list[str], layer: Layer) -> _Term:
    token = tokens.pop()
    if tokens[-1] == "(":
        tokens.pop()
        arguments = _list(tokens, layer)
        if not (function := _FUNCTIONS.get((token, len(arguments)))):
            raise UnsupportedError(f"with {excerpt(token)} of {len(arguments)} in an expression")
        return lambda shapes: function(*(argument(shapes) for argument in arguments))
    if re.fullmatch("[0-9][whdc]", token) and int(token[0]) < len(layer.inputs):
        return side_of(int(token[0]), token[1])
    if (number := parse_number(token)) is None:
        raise IndexError
    # ncnn takes 2.0 for an integer, which matters to "//".
    return lambda _: int(number) if number % 1 == 0 else number


def _whole(term: _Term, text: str) -> Side:
    def side(shapes: Sequence[Shape]) -> int:
        try:
            return int(term(shapes))
        except (ArithmeticError, ValueError):
            raise ShapeError(f"the expression {excerpt(text)} has no value") from None

    return side
