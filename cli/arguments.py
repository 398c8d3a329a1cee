"""Arguments that several commands share."""

import argparse
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar

from sightd.core import limits

if TYPE_CHECKING:
    from sightd.backends.protocols import CompileOptions

    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = object

N = TypeVar("N", int, float)

MODEL_HELP = "starter (the default), a catalogue name, a card, an .onnx, an Ultralytics folder, or a .param or .cfg"


def add_command(
    commands: Commands,
    name: str,
    summary: str,
    handler: Callable[[argparse.Namespace], int],
    *,
    json: bool = True,
) -> argparse.ArgumentParser:
    # Abbreviations are off, since a later flag could make one ambiguous.
    parser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
    )
    parser.set_defaults(handler=handler)
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON lines")
    return parser


def add_engine_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend", default="auto", help="auto (default), native, neon, avx512, avx2, portable, opencl or numpy"
    )
    parser.add_argument("--threads", type=bounded(int, 1, limits.MAX_THREADS), help="default: one for each big core")
    parser.add_argument("--precision", default="auto", choices=("auto", "fp32", "fp16"))
    parser.add_argument(
        "--gpu", metavar="DEVICE", help='an OpenCL device: its number in "sightd doctor", a part of its name, or none'
    )
    parser.add_argument(
        "--gpu-memory",
        metavar="MB",
        type=bounded(int, 1, limits.MAX_GPU_MEGABYTES),
        help="the most that the model may hold on the GPU",
    )
    parser.add_argument(
        "--gpu-tuning",
        metavar="SECONDS",
        type=bounded(float, 0, limits.MAX_TUNING_SECONDS),
        default=0,
        help="how long to try GPU kernels; the best are kept for later runs (default: 0)",
    )


def engine_options(arguments: argparse.Namespace) -> "CompileOptions":
    from sightd.backends.options import compile_options

    return compile_options(
        arguments.threads,
        arguments.precision,
        gpu=arguments.gpu,
        gpu_memory=arguments.gpu_memory,
        gpu_tuning=arguments.gpu_tuning,
    )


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
