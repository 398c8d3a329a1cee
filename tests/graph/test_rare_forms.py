"""Keys that few exporters write. They are settled as a graph is read, so the reference backend shows them."""

import pytest

import sightd
from tests.support.engine.oracle import assert_close, random_image, run_ncnn
from tests.support.engine.scripts import Script

SHAPE = (9, 6, 7)
WIDTHS = (
    "0", "sign(0w)", "lshift(1,1)", "rshift(0h,1)", "and(0w,3)", "or(0h,1)", "xor(0w,1)", "exp(1)", "log(0c)",
    "log10(1001)", "rsqrt(0.25)", "reciprocal(0.5)", "neg(//(-7,2))", "neg(//(-5.0,2))", "neg(//(-5.5,2))",
)  # fmt: skip


@pytest.mark.parametrize(
    "lines",
    [
        "LRN 4=2.0",
        "LRN 0=1 1=3 4=0.5",
        "Pooling 0=1 1=3 2=2 3=1 5=3",
        "Pooling 0=1 1=3 2=1 3=1 13=0 5=2",
        "Reshape 0=7 1=2 11=3 2=9; ShuffleChannel 0=3",
        'Reshape 6="-1,0,0"',
        *(f'Reshape 6="{width},-1"' for width in WIDTHS),
    ],
)
def test_a_form_means_what_it_does_in_ncnn(lines, tmp_path):
    files, image = Script(SHAPE, *lines.split("; ")).write(tmp_path), random_image(SHAPE)
    found = sightd.load_network(*files, backend="numpy").run(image)
    assert_close(found, run_ncnn(*files, image, found), 1e-5)
