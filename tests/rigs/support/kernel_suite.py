"""The tests of the kernels, as the rigs run them again in another interpreter."""

import re

FILES = tuple(f"tests/backends/test_{name}.py" for name in ("operators", "int8", "quantized", "sweeps", "fp16"))
EVERY_CASE = "test_kernels_agree_with_the_reference_and_keep_to_their_memory"

# These run no kernel, or take too long for what they add.
_LEFT_OUT = "test_the_reference_agrees_with_ncnn", "test_each_layer_of_a_whole_model", "numpy"


def pytest_arguments(*more: str, without: tuple[str, ...] = ()) -> tuple[str, ...]:
    return (
        *("-m", "pytest", "-v", "-p", "no:cacheprovider", "-p", "tests.rigs.support.sampling"),
        # The folders that the other conftests make for each test are slow under emulation.
        *("--noconftest", "-p", "tests.backends.conftest", "-m", "not rig"),
        # A sanitizer ends the process, and a report that pytest had captured would be lost.
        "--capture=sys",
        *("-k", " and ".join(f"not {word}" for word in (*_LEFT_OUT, *without))),
        *more,
    )


def passed(report: str) -> set[str]:
    """The names of the cases, in a report that must hold no skip."""
    assert not re.findall(r".*SKIPPED.*", report)
    return set(re.findall(r"::(.+) PASSED", report))
