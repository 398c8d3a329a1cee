"""Runs the OpenCL suite in another process, on one driver."""

import sys

from tests.rigs.support.kernel_suite import passed
from tests.support.building import run
from tests.support.needs import ROOT

SUITE, MODELS = (f"tests/backends/opencl_{name}.py" for name in ("suite", "models"))
_WHOLE_SUITE_SECONDS = 3600
# Each of these cases builds several kernels.
_DEFAULT_SAMPLE = {"levels_are": 1, "ncnns_int8": 1, "operators_that": 4}


def run_suite(request, python=(sys.executable,), *, files=(SUITE,), keep="not fp16", at_most, **environment):
    """The names of the cases that passed. `at_most` samples the tests whose names start with each key."""
    is_whole = request.config.getoption("--whole-suites")
    at_most = _DEFAULT_SAMPLE | at_most
    limits = () if is_whole else (f"--at-most=test_{start}={count}" for start, count in at_most.items())
    report, _ = run(
        *(
            *python,
            "-m",
            "pytest",
            "-v",
            "-p",
            "no:cacheprovider",
            "-p",
            "tests.rigs.support.sampling",
            *files,
            "-k",
            keep,
        ),
        *(*limits, f"--sample-seed={request.node.name}"),
        cwd=ROOT,
        **({"timeout": _WHOLE_SUITE_SECONDS} if is_whole else {}),
        **environment,
    )
    return passed(report)


def count(names, test):
    return sum(name.startswith(f"test_{test}") for name in names)
