"""The matrix kernels' main loops in llvm-mca: a static model of the cores, never a timing."""

import re

import pytest

from benchmarks.harness import blocks
from benchmarks.harness.blocks import LLVM_MCA, OBJDUMP
from benchmarks.inner_loops import kernels_in, model_loops
from tests.rigs.support.arm64 import COMPILER
from tests.support.building import run
from tests.support.needs import program

pytestmark = pytest.mark.rig

MIN_SHARE_OF_PEAK = 0.9
SOUND_LOOP = [f"fmla v{4 + index}.4s, v0.4s, v1.s[0]" for index in range(24)]
FORMS = ("4s", "4s"), ("4s", "s[3]"), ("8h", "8h"), ("8h", "h[7]")


@pytest.fixture(autouse=True)
def _programs():
    for name in (COMPILER, OBJDUMP, LLVM_MCA):
        program(name)


def modelled(folder, name, loop):
    (folder / "loop.s").write_text("\n".join([f"{name}:", "1:", *loop, "subs x0, x0, 1", "b.ne 1b", "ret", ""]))
    run(COMPILER, "-march=armv8.2-a+fp16+dotprod", "-c", folder / "loop.s", "-o", folder / "loop.o")
    return list(model_loops(folder / "loop.o"))


def test_the_float_loops_are_near_the_peak_with_no_spills(wheels, tmp_path):
    loops = [model for model in model_loops(kernels_in(wheels["aarch64"], tmp_path)) if "fml" in model.multiply]
    assert {model.cpu for model in loops} == {"cortex-a72", "neoverse-n1"}
    assert [model for model in loops if model.share_of_peak < MIN_SHARE_OF_PEAK or model.spills] == []


def test_the_peak_is_one_multiply_a_cycle_on_the_a72_and_two_on_the_n1(tmp_path):
    loops = modelled(tmp_path, "gemm_sound", SOUND_LOOP)
    assert {model.cpu: model.peak_cycles for model in loops} == pytest.approx(
        {"cortex-a72": 24, "neoverse-n1": 12}, rel=0.01
    )
    assert all(model.share_of_peak > MIN_SHARE_OF_PEAK and not model.spills for model in loops)


@pytest.mark.parametrize(
    "loop",
    [SOUND_LOOP[:1] * 24, SOUND_LOOP + ["ext v30.16b, v2.16b, v3.16b, 4"] * 48],
    ids=["waits-on-one-sum", "shuffles"],
)
def test_a_slow_loop_falls_short(loop, tmp_path):
    assert max(model.share_of_peak for model in modelled(tmp_path, "gemm_slow", loop)) < MIN_SHARE_OF_PEAK


def test_spills_are_counted(tmp_path):
    spills = ["str q2, [sp, 16]", "ldp q2, q3, [sp, 32]", "add x3, sp, 2048", "ld1 {v2.4s}, [x3]"]
    others = ["ldr q0, [x1]", "ldr x2, [sp, 8]"]
    assert {model.spills for model in modelled(tmp_path, "gemm_spilling", SOUND_LOOP + spills + others)} == {3}


@pytest.mark.parametrize("multiply", ["fmla v{}.8h, v0.8h, v1.h[0]", "sdot v{}.4s, v0.16b, v1.4b[0]"])
def test_armv82_loops_are_modelled_on_the_n1_alone(multiply, tmp_path):
    (loop,) = modelled(tmp_path, "gemm_armv82", [multiply.format(4 + index) for index in range(24)])
    assert (loop.cpu, loop.multiplies, round(loop.cycles)) == ("neoverse-n1", 24, 12)


def library_of(folder, loop):
    """Returns the one block of a loop, in a library, as if it had run 1,000 times."""
    (folder / "loop.s").write_text("\n".join(["kernel:", "1:", *loop, "subs x0, x0, 1", "b.ne 1b", ""]))
    run(COMPILER, "-march=armv8.2-a+fp16", "-shared", "-nostdlib", folder / "loop.s", "-o", folder / "loop.so")
    (address,) = re.findall(r"(\w+) t kernel", run(blocks.NM, folder / "loop.so")[0])
    log = f"block {0x7000 + int(address, 16)} {len(loop) + 2} 1000"
    return lambda: blocks.read_blocks(log, f"7000-9000 r-xp 00000000 00:01 5 {folder / 'loop.so'}")[0]


@pytest.mark.parametrize(
    ("loop", "cpu", "cycles"),
    [(SOUND_LOOP, "cortex-a72", 24), (SOUND_LOOP, "cortex-a76", 12), (SOUND_LOOP[:1] * 24, "cortex-a76", 96)],
    ids=["one-unit", "two-units", "waits-on-one-sum"],
)
def test_a_frames_cycles_follow_the_units_and_the_waits(loop, cpu, cycles, tmp_path):
    block = library_of(tmp_path, loop)()
    assert (blocks.function_of(block), block.instructions) == ("kernel", 26_000)
    assert blocks.modelled_cycles([block], cpu).total() == pytest.approx(1000 * cycles, rel=0.05)


def test_only_multiply_adds_are_skipped_and_they_are_still_modelled(tmp_path):
    skipped = [f"fml{kind} v4.{lanes}, v0.{lanes}, v1.{operand}" for kind in "as" for lanes, operand in FORMS]
    kept = ["fmul v4.4s, v0.4s, v1.s[1]", "fadd v4.8h, v0.8h, v1.8h", "mla v4.4s, v0.4s, v1.4s", "fmadd s4, s0, s1, s4"]
    read_block = library_of(tmp_path, skipped + kept)
    block = read_block()
    original = block.code()
    blocks.skip_multiplies(block.file)
    assert block.code() == bytes.fromhex("1f2003d5") * len(skipped) + original[4 * len(skipped) :]
    assert read_block().code() == original
