"""The main loop of each aarch64 matrix kernel in llvm-mca. This is a static model with no caches, never a timing.

The main loop is the innermost one with the most multiplies. Its peak is the model's own figure for those multiplies
alone, with their sums spread over enough registers that none waits for another. A spill is a vector load or store
on the stack.
"""

import argparse
import json
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.blocks import LLVM_MCA, LLVM_MODELS, OBJDUMP
from benchmarks.harness.report import print_heading, print_row
from tests.rigs.support.arm64 import COMPILER, cross_build
from tests.support.building import require_programs, run

ARMV82_MODELS = (LLVM_MODELS["cortex-a76"],)
ARMV8_MODELS = (LLVM_MODELS["cortex-a72"], *ARMV82_MODELS)
ITERATIONS = 200

_MULTIPLY = re.compile(r"(fml[as]|fmlal2?|[su]dot|[su]ml[as]l2?|[su]mull2?|ml[as]) v\d+\.")
_JUMP = re.compile(r"(b|b\.\w+|[ct]bn?z) (?:.*, )?(?P<target>[0-9a-f]+) <.*>")
_VECTOR_ACCESS = re.compile(r"(ld|st)\w+ \{?[bhsdqv]\d+.*\[(?P<base>\w+)")
_COPY_OR_OFFSET = re.compile(r"(mov|add|sub) (?P<to>x\d+), (?P<source>\w+)")


class Instruction(NamedTuple):
    address: int
    text: str


@dataclass(frozen=True)
class LoopModel:
    function: str
    cpu: str
    multiply: str
    multiplies: int
    instructions: int
    cycles: float
    peak_cycles: float
    spills: int

    @property
    def share_of_peak(self) -> float:
        return self.peak_cycles / self.cycles


def disassemble(binary: Path) -> dict[str, list[Instruction]]:
    listing = run(OBJDUMP, "--disassemble", "--no-show-raw-insn", binary)[0]
    functions: dict[str, list[Instruction]] = {}
    for name, body in re.findall(r"^[0-9a-f]+ <(.+)>:\n((?:.+\n)+)", listing, re.MULTILINE):
        lines = re.findall(r"^ *([0-9a-f]+):\t(.*?)(?://.*)?$", body, re.MULTILINE)
        functions[name] = [Instruction(int(address, 16), " ".join(text.split())) for address, text in lines]
    return functions


def straight_loops(function: Sequence[Instruction]) -> Iterator[list[str]]:
    """Those that jump nowhere but out or back to their start, since llvm-mca follows no branch."""
    for last in function:
        if (start := _target(last)) is not None and function[0].address <= start <= last.address:
            *body, _ = loop = [instruction for instruction in function if start <= instruction.address <= last.address]
            leaves = any(instruction.text.split()[0] in ("b", "br", "bl", "blr", "ret") for instruction in body)
            if not leaves and not any(start <= (_target(instruction) or -1) <= last.address for instruction in body):
                yield [instruction.text for instruction in loop]


def _target(instruction: Instruction) -> int | None:
    return int(jump["target"], 16) if (jump := _JUMP.fullmatch(instruction.text)) else None


def multiplies_in(loop: Sequence[str]) -> list[str]:
    return [text for text in loop if _MULTIPLY.match(text)]


def spills_in(loop: Sequence[str]) -> int:
    """Also those through a register that the loop points into the stack, as it must for a far slot."""
    on_stack, spills = {"sp", "x29"}, 0
    for text in loop:
        if (moved := _COPY_OR_OFFSET.match(text)) and moved["source"] in on_stack:
            on_stack.add(moved["to"])
        elif access := _VECTOR_ACCESS.match(text):
            spills += access["base"] in on_stack
    return spills


def independent(multiplies: Sequence[str]) -> list[str]:
    """Or a loop that waits on too few sums would lower its own peak."""
    sums = 28
    return [
        re.sub(r"v\d+", f"v{4 + index % sums}", re.sub(r"v\d+", "v0", text), count=1)
        for index, text in enumerate(islice(cycle(multiplies), 4 * sums))
    ]


def modelled_cycles(loop: Sequence[str], cpu: str, iterations: int) -> float:
    """For one pass, in the steady state: the difference of two runs leaves out the filling of the pipeline."""
    with tempfile.NamedTemporaryFile("w", suffix=".s") as source:
        print("start:", *(re.sub(r"[0-9a-f]+ <.*>", "start", text) for text in loop), sep="\n", file=source, flush=True)
        command = LLVM_MCA, "-mtriple=aarch64", f"-mcpu={cpu}", "--all-views=false", "--summary-view", source.name
        reports = [run(*command, f"-iterations={count}") for count in (iterations, 2 * iterations)]
    # It can drop an instruction that the CPU lacks, and still succeed.
    if problems := reports[0][1]:
        raise SystemExit(problems)
    once, twice = (int(re.findall(r"Total Cycles: +(\d+)", report)[0]) for report, _ in reports)
    return (twice - once) / iterations


def model_loops(binary: Path) -> Iterator[LoopModel]:
    for name, function in disassemble(binary).items():
        # The portable table is compiled too, but never picked on aarch64.
        if not name.startswith("gemm") or "portable" in name:
            continue
        # Of several copies of the full tile, the longest is the worst.
        loop = max(straight_loops(function), key=lambda lines: (len(multiplies_in(lines)), len(lines)), default=[])
        if not (multiplies := multiplies_in(loop)):
            raise SystemExit(f"{name} has no branch-free loop of vector multiplies")
        kinds = ", ".join(sorted({re.sub(r" v\d+(\.\w+),.*", r" \1", text) for text in multiplies}))
        alone = independent(multiplies)
        for cpu in ARMV82_MODELS if "armv82" in name else ARMV8_MODELS:
            peak = modelled_cycles(alone, cpu, ITERATIONS // 10) * len(multiplies) / len(alone)
            cycles = modelled_cycles(loop, cpu, ITERATIONS)
            yield LoopModel(name, cpu, kinds, len(multiplies), len(loop), cycles, peak, spills_in(loop))


def kernels_in(wheel: Path, folder: Path) -> Path:
    with zipfile.ZipFile(wheel) as archive:
        (library,) = (name for name in archive.namelist() if name.endswith(".so"))
        return Path(archive.extract(library, folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", nargs="?", type=Path, help="an aarch64 object or library, in place of a cross-build")
    parser.add_argument("--json", action="store_true", help="print a JSON line for each function and CPU")
    arguments = parser.parse_args()
    require_programs(COMPILER, OBJDUMP, LLVM_MCA)
    with tempfile.TemporaryDirectory() as folder:
        loops = list(model_loops(arguments.binary or kernels_in(cross_build(Path(folder)), Path(folder))))
    if not loops:
        raise SystemExit("no function's name starts with gemm")
    if arguments.json:
        print(*(json.dumps(asdict(loop) | {"share_of_peak": loop.share_of_peak}) for loop in loops), sep="\n")
        return
    print(f"Main loops as {LLVM_MCA} models them, with no caches or memory. These are not timings.\n")
    print_heading("function", "model", "multiplies", "instructions", "cycles", "at peak", "share of peak", "spills")
    for loop in loops:
        figures = f"{loop.cycles:.1f}", f"{loop.peak_cycles:.1f}", f"{loop.share_of_peak:.1%}", loop.spills
        print_row([loop.function, loop.cpu, f"{loop.multiplies} {loop.multiply}", loop.instructions, *figures])


if __name__ == "__main__":
    main()
