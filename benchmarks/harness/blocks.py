"""The blocks of aarch64 instructions that a frame ran under qemu: their functions, and their cycles in llvm-mca."""

import bisect
import functools
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.support.building import run

OBJDUMP, NM = "aarch64-linux-gnu-objdump", "aarch64-linux-gnu-nm"
LLVM_MC, LLVM_MCA = (f"{name}-19" if shutil.which(f"{name}-19") else name for name in ("llvm-mc", "llvm-mca"))
# LLVM models the Cortex-A76 as an A57, which has half its vector units. The Neoverse N1 is the A76's twin.
LLVM_MODELS = {"cortex-a53": "cortex-a53", "cortex-a72": "cortex-a72", "cortex-a76": "neoverse-n1"}

# llvm-mca leaves out the decoders, which take this many instructions in a cycle.
_DECODE_WIDTHS = {"cortex-a53": 2, "cortex-a72": 3, "cortex-a76": 4}
_INSTRUCTION_BYTES = 4
_ITERATIONS = 30
# The rest are thousands of the interpreter's blocks. They are taken to run at the mean rate of the others.
_MODELLED_SHARE = 0.998
_NOP = 0xD503201F
# The masks and values of fmla and fmls: on vectors of floats, on vectors of halves, and by a lane of either.
_MULTIPLY_ADDS = (0xBF60FC00, 0x0E20CC00), (0xBF60FC00, 0x0E400C00), (0xBF40B400, 0x0F001000)
# LLVM has no figures for the atomic instructions of ARMv8.1, which run a few times for each layer.
_ATOMIC = re.compile(r"^\t(swp|cas|(ld|st)(add|clr|eor|set)).*", re.MULTILINE)
_BRANCH = re.compile(r"\s*(?:b|b\.\w+|[ct]bn?z)\s.*#(-?\d+)")


class Block(NamedTuple):
    file: Path
    offset: int
    length: int
    runs: int

    @property
    def instructions(self) -> int:
        return self.length * self.runs

    def code(self) -> bytes:
        with self.file.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.length * _INSTRUCTION_BYTES)


def _original(library: Path) -> Path:
    return library.with_name(f"{library.name}.original")


def skip_multiplies(library: Path) -> None:
    """Turns the vector multiply-adds, on which qemu spends nearly all its time, into no-ops.

    No branch of a kernel depends on them, so the same blocks run. Those are then read from a copy of the original.
    """
    shutil.copy(library, _original(library))
    ((size, offset),) = re.findall(r" \.text +(\w+) +\w+ +\w+ +(\w+)", run(OBJDUMP, "--section-headers", library)[0])
    words = np.memmap(library, "<u4", "r+", int(offset, 16), int(size, 16) // _INSTRUCTION_BYTES)
    for mask, value in _MULTIPLY_ADDS:
        words[words & mask == value] = _NOP
    words.flush()


def read_blocks(log: str, maps: str) -> list[Block]:
    """`log` is what count_instructions.c printed, and `maps` is the guest's /proc/self/maps. The busiest come first."""
    regions = sorted(
        (int(start, 16), int(offset, 16), _original(Path(name)) if _original(Path(name)).exists() else Path(name))
        for start, offset, name in re.findall(r"^(\w+)-\w+ \S+ (\w+) \S+ \d+ +(/.*)$", maps, re.MULTILINE)
    )
    blocks = []
    for line in re.findall(r"^block (.*)$", log, re.MULTILINE):
        address, length, runs = map(int, line.split())
        start, offset, file = regions[bisect.bisect(regions, address, key=lambda region: region[0]) - 1]
        blocks.append(Block(file, address - start + offset, length, runs))
    return sorted(blocks, key=lambda block: -block.instructions)


@functools.cache
def _functions(file: Path) -> list[tuple[int, str]]:
    """In a shared library, the address of code is also its offset in the file."""
    symbols = re.findall(r"^(\w+) [tT] ([^$.][^.\n]*)", run(NM, "--numeric-sort", file)[0], re.MULTILINE)
    return [(0, file.name), *((int(address, 16), name) for address, name in symbols)]


def function_of(block: Block) -> str:
    """Names the file instead, if that is stripped."""
    functions = _functions(block.file)
    return functions[bisect.bisect(functions, block.offset, key=lambda function: function[0]) - 1][1]


def _run_on(text: str, *command: str) -> str:
    with tempfile.NamedTemporaryFile("w") as source:
        print(text, file=source, flush=True)
        report, problems = run(*command, source.name)
    # These tools can drop an instruction that the CPU lacks, and still succeed.
    if "error" in problems or "invalid" in problems:
        raise SystemExit(problems)
    return report


def _assembly(blocks: Sequence[Block], model: str) -> list[list[str]]:
    code = " ".join(f"{byte:#x}" for block in blocks for byte in block.code())
    listing = _run_on(code, LLVM_MC, "--disassemble", "-triple=aarch64", f"-mcpu={model}")
    lines = iter(re.findall(r"^\t([a-z].*?)(?: *//.*)?$", _ATOMIC.sub("\tnop", listing), re.MULTILINE))
    return [[next(lines) for _ in range(block.length)] for block in blocks]


def _is_loop(lines: Sequence[str]) -> bool:
    branch = _BRANCH.fullmatch(lines[-1])
    return branch is not None and int(branch[1]) == -_INSTRUCTION_BYTES * (len(lines) - 1)


def _summaries(regions: Sequence[Sequence[str]], model: str, iterations: int, figure: str) -> list[float]:
    if not regions:
        return []
    text = "\n".join(line for lines in regions for line in ("# LLVM-MCA-BEGIN", *lines, "# LLVM-MCA-END"))
    options = f"-mcpu={model}", f"-iterations={iterations}", "--all-views=false", "--summary-view"
    return list(map(float, re.findall(rf"{figure}: +(\S+)", _run_on(text, LLVM_MCA, "-mtriple=aarch64", *options))))


def modelled_cycles(blocks: Sequence[Block], cpu: str) -> Counter[Block]:
    """Returns the cycles of all the runs of each block, with no caches, memory or mispredicted branches.

    A block that repeats itself is simulated in its steady state. Any other is charged for its busiest unit, since the
    core fills its waits with the work of the blocks around it.
    """
    model, totals = LLVM_MODELS[cpu], np.cumsum([block.instructions for block in blocks])
    count = int(np.searchsorted(totals, _MODELLED_SHARE * totals[-1])) + 1
    assembly = dict(zip(blocks, _assembly(blocks[:count], model), strict=False))
    loops = {block: lines for block, lines in assembly.items() if _is_loop(lines)}
    each = dict(zip(assembly, _summaries(list(assembly.values()), model, 1, "Block RThroughput"), strict=True))
    # The difference of two simulations leaves out the filling of the pipeline.
    once, twice = (_summaries(list(loops.values()), model, times * _ITERATIONS, "Total Cycles") for times in (1, 2))
    each |= {block: (long - short) / _ITERATIONS for block, short, long in zip(loops, once, twice, strict=True)}
    each = {block: max(cycles, block.length / _DECODE_WIDTHS[cpu]) for block, cycles in each.items()}
    mean_rate = sum(cycles * block.runs for block, cycles in each.items()) / totals[count - 1]
    return Counter({block: round(each.get(block, mean_rate * block.length) * block.runs) for block in blocks})
