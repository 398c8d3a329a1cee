import re

import numpy as np
import pytest

import sightd
from sightd.graph.files import load_graph
from sightd.models.cards.card import ModelFiles
from sightd.models.tools.convert import convert
from tests.support.engine.darknet import CFG, run_opencv, write_darknet_weights
from tests.support.engine.oracle import assert_close, load_in_fp32, random_image, run_ncnn
from tests.support.needs import native, shared, with_rigs

IMAGE = random_image((3, 24, 32))


@pytest.fixture
def files(tmp_path):
    (tmp_path / "net.cfg").write_text(CFG)
    return tmp_path / "net.cfg", write_darknet_weights(tmp_path / "net.cfg", tmp_path / "net.weights")


@pytest.mark.parametrize("version", [(0, 1), (0, 2)], ids=["short-header", "long-header"])
def test_every_section_agrees_with_opencv(files, version):
    write_darknet_weights(*files, version=version)
    assert_close(load_in_fp32(*files).run(IMAGE), run_opencv(*files, IMAGE))
    assert load_graph(*files).yolo.scales[0].anchors == ((3, 4), (5, 6))


def test_batch_norm_is_folded_with_darknets_epsilon(tmp_path):
    (tmp_path / "n.cfg").write_text("[net]\nchannels=1\n[convolutional]\nbatch_normalize=1\nactivation=linear\n")
    bias, scale, mean, variance, weight = 1, 2, 0.5, 3e-5, 4
    header = np.array([0, 2, 0, 0, 0], "<i4").tobytes()
    (tmp_path / "n.weights").write_bytes(header + np.array([bias, scale, mean, variance, weight], "<f4").tobytes())
    (result,) = load_in_fp32(tmp_path / "n.cfg", size=(1, 1)).run(np.ones((1, 1, 1))).values()
    assert result.item() == pytest.approx(2 * (4 - 0.5) / 4e-5**0.5 + 1)


@pytest.mark.parametrize("name", ["yolov3-tiny", "yolo-fastest-1.1"])
def test_trained_models_agree_with_opencv(name):
    files = shared(f"models/{name}/{name}.cfg"), shared(f"models/{name}/{name}.weights")
    network = load_in_fp32(*files)
    image = abs(random_image((3, *network.size)))
    assert_close(network.run(image), run_opencv(*files, image))


@pytest.mark.parametrize("name", with_rigs(["yolov4-tiny", "yolov4", "yolov3-spp"], ["yolov4", "yolov3-spp"]))
def test_later_networks_agree_with_opencv_and_in_ncnn_once_converted(name, tmp_path):
    cfg, image = shared(f"graphs/{name}.cfg"), abs(random_image((3, 96, 160)))
    files = ModelFiles(cfg, write_darknet_weights(cfg, tmp_path / "net.weights"))
    expected = run_opencv(*files, image)
    for backend in ("numpy", native()):
        assert_close(load_in_fp32(*files, size=(160, 96), backend=backend).run(image), expected)
    if name == "yolov4-tiny":
        assert_close(run_ncnn(*convert(files, tmp_path), image, expected), expected)
        assert [scale.scale_x_y for scale in load_graph(*files).yolo.scales] == [1.05, 1.05]
    files.weights.unlink()


@pytest.mark.parametrize("activation", ["mish", "swish", "relu6"])
def test_newer_activations_mean_the_same_once_converted(activation, files, tmp_path):
    files[0].write_text(
        CFG.replace("leaky", activation).replace("from=-3\nactivation=linear", f"from=-3\nactivation={activation}")
    )
    found = load_in_fp32(*files).run(IMAGE)
    assert_close(found, run_ncnn(*convert(ModelFiles(*files), tmp_path / "pair"), IMAGE, found))


def test_new_coords_is_not_converted_into_a_layer_that_would_misread_it(files, tmp_path):
    files[0].write_text(f"{CFG}new_coords=1\n")
    assert load_graph(*files).yolo.new_coords
    with pytest.raises(sightd.SightdError, match="cannot decode new_coords"):
        convert(ModelFiles(*files), tmp_path / "pair")


def test_a_cfg_as_people_save_it(files):
    saved = files[0].with_name("réseau 2.cfg")
    text = CFG.replace("=", "\t= ").replace("[maxpool]", "\n; a note\n[maxpool] # another").replace("\n", "\r\n")
    saved.write_bytes(text.rstrip().encode("utf-8-sig"))
    expected = sightd.load_network(*files).run(IMAGE)
    assert_close(sightd.load_network(saved, files[1]).run(IMAGE), expected, 0)


@pytest.mark.parametrize(
    ("edit", "pattern"),
    [
        (("[net]", "Sign in\n[net]"), r":1: expected \[net\].*web page"),
        (("[upsample]", "[reorg3d]"), r":34: \[reorg3d\] is an unsupported layer"),
        (("activation=leaky", "activation=selu"), ':11: .*activation "selu" is unsupported'),
        (("num=3", "num=3\nscale_x_y=0"), ":48: .*scale_x_y=0 must be above 0"),
        (("layers=-1,3", "layers=-1,3\ngroups=4"), ":38: .*groups=4 must divide 6 channels"),
        (("num=3", "num=3\nscale_x_y=1,05"), ":48: .*decimal comma"),
        (("5,6", "5,5,6,5"), ":45: .*needs 6 anchor sizes"),
        (("mask=1,2", "mask=1,3"), ":44: .*mask must pick"),
        (("classes=2", "classes=3"), ":46: .*need filters=16"),
        (("from=-3", "from=7"), ":22: .*must point at earlier layers"),
        (("layers=-1,3", "layers=-1,-30"), ":37: .*must point at earlier layers"),
        (("filters=8", "filters=2000000000"), ":7: .*from 1 to 65,536"),
        (("filters=8", "filters=eight"), ":7: .*not a number"),
        (("filters=8", "filters=8\nfilters=9"), ":8: .*another value on line 7"),
        (("groups=8", "groups=3"), ":15: .*must divide"),
        (("width=32", "width=34"), ":36: route_8: Concat cannot join.*multiples of 4"),
    ],
)
def test_a_faulty_cfg_names_its_line(files, edit, pattern):
    files[0].write_text(CFG.replace(*edit, 1))
    with pytest.raises(sightd.SightdError, match=re.escape(str(files[0])) + pattern):
        sightd.load_network(*files)


def test_weights_of_the_wrong_length_or_kind(files):
    whole = files[1].read_bytes()
    for content, pattern in [
        *((whole[:length], f"ends after {length:,} bytes") for length in range(0, len(whole), 37)),
        (whole + bytes(4), "leaves 4 spare"),
        (bytes(4) + whole[20:], "no darknet header"),
    ]:
        files[1].write_bytes(content)
        with pytest.raises(sightd.SightdError, match=pattern):
            sightd.load_network(*files)


def test_a_cfg_that_computes_nothing_is_refused(tmp_path):
    (tmp_path / "n.cfg").write_text("[net]\n[dropout]\n")
    with pytest.raises(sightd.SightdError, match="no layer that computes"):
        load_graph(tmp_path / "n.cfg", None)
