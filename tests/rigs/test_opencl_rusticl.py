"""Debian 13's rusticl: the compiler of Mali's open driver, and the only device here with fp16."""

import pytest

from tests.rigs.support.mesa13 import python_on_mesa13
from tests.rigs.support.opencl import MODELS, count, run_suite
from tests.support.needs import shared

pytestmark = pytest.mark.rig


def on_rusticl(request, **options):
    command, environment = python_on_mesa13()
    return run_suite(request, command, **options, **environment)


def sample(cases, others):
    return {
        "each_case": cases,
        **dict.fromkeys(("each_matrix", "each_tile", "each_direct", "winograd", "random"), others),
    }


def test_fp16(request):
    names = on_rusticl(request, keep="fp16", at_most=sample(60, 2))
    assert count(names, "each_case") >= 60
    assert count(names, "a_sum_of_512") == 5


def test_fp32(request):
    assert count(on_rusticl(request, at_most=sample(40, 1)), "each_case") >= 40


def test_whole_models(request):
    shared("models")
    is_whole = request.config.getoption("--whole-suites")
    assert on_rusticl(request, files=(MODELS,), keep="" if is_whole else "fp16 and (tiny or xl)", at_most={})
