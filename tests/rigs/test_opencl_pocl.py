"""PoCL, with work-groups capped as on Mali."""

from pathlib import Path

import pytest

from tests.rigs.support.opencl import MODELS, count, run_suite
from tests.support.needs import shared

pytestmark = pytest.mark.rig


def pocl(max_items):
    if not (driver := Path("/etc/OpenCL/vendors/pocl.icd")).exists():
        pytest.skip("needs pocl-opencl-icd")
    return {"OCL_ICD_VENDORS": str(driver), "POCL_MAX_WORK_GROUP_SIZE": str(max_items)}


def test_groups_of_256(request):
    sample = {"each_case": 60, "each_matrix": 4, "each_tile": 2, "each_direct": 2, "winograd": 2, "random": 6}
    assert count(run_suite(request, at_most=sample, **pocl(256)), "each_case") >= 60


def test_whole_models(request):
    shared("models")
    assert len(run_suite(request, files=(MODELS,), at_most={"each_float": 5}, **pocl(256))) >= 5


def test_groups_of_64(request):
    sample = {"each_case": 15, "each_matrix": 1, "each_tile": 1, "each_direct": 1, "winograd": 1, "random": 3}
    assert count(run_suite(request, at_most=sample, **pocl(64)), "each_case") >= 15
