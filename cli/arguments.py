"""Arguments that several commands share."""

import argparse
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar

from sightd.core import limits

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = object

N = TypeVar("N", int, float)

MODEL_HELP = (
    "starter (the default), a catalogue name, a card, an Ultralytics folder, or a .param or .cfg with its weights"
)


def add_command(
    commands: Commands,
    name: str,
    summary: str,
    handler: Callable[[argparse.Namespace], int],
    *,
    json: bool = True,
) -> argparse.ArgumentParser:
    # No abbreviations: each would be a promise that a later flag could break.
    parser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
    )
    parser.set_defaults(handler=handler)
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON lines")
    return parser


def add_engine_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend", default="auto", help="auto (default), native, neon, avx512, avx2, portable or numpy"
    )
    parser.add_argument("--threads", type=bounded(int, 1, limits.MAX_THREADS), help="default: one for each big core")
    parser.add_argument("--precision", default="auto", choices=("auto", "fp32", "fp16"))


def bounded(kind: type[N], low: N, high: N) -> Callable[[str], N]:
    def parse(text: str) -> N:
        try:
            if low <= (value := kind(text)) <= high:
                return value
        except ValueError:
            pass
        noun = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"expected {noun} from {low} to {high}, found {text!r}")

    return parse


def size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,9})(?:[xX\u00d7]([0-9]{1,9}))?", text)):
        raise argparse.ArgumentTypeError(f"expected WIDTHxHEIGHT, such as 416x256, found {text!r}")
    return int(match[1]), int(match[2] or match[1])


def size_or_fit(text: str) -> tuple[int, int] | Literal["fit"]:
    return "fit" if text == "fit" else size(text)
