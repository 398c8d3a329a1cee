"""The ncnn package, in plain fp32, as the judge of what a model's files mean."""

import ncnn
import numpy as np

import sightd

TOLERANCE = 1e-4


class _Focus(ncnn.Layer):
    """The custom layer that YOLOX's instructions have users add to ncnn."""

    def __init__(self):
        super().__init__()
        self.one_blob_only = True

    def forward(self, bottom, top, options):
        x = np.array(bottom)[:, : bottom.h // 2 * 2, : bottom.w // 2 * 2]
        y = np.concatenate([x[:, ::2, ::2], x[:, 1::2, ::2], x[:, ::2, 1::2], x[:, 1::2, 1::2]])
        top.clone_from(ncnn.Mat(y), options.blob_allocator)
        return 0


def run_ncnn(param, weights, image, outputs):
    net, layers = ncnn.Net(), []
    net.register_custom_layer("YoloV5Focus", lambda: layers.append(_Focus()) or layers[-1], lambda _: None)
    # Its threads spin, which is very slow on a busy machine.
    net.opt.num_threads = 1
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    # Its int8 Winograd overflows unless the weights were calibrated for it.
    net.opt.use_winograd_convolution = " 8=" not in param.read_text()
    assert net.load_param(str(param)) == 0
    assert net.load_model(str(weights)) == 0
    image = np.ascontiguousarray(image)
    results = {}
    with net.create_extractor() as extractor:
        extractor.set_light_mode(False)
        extractor.input(net.input_names()[0], ncnn.Mat(image).clone())
        for name in outputs:
            status, blob = extractor.extract(name)
            assert status == 0
            results[name] = np.array(blob)
    net.clear()
    return results


def load_in_fp32(*files, **options):
    """For a close comparison, which fp16 would fail on a CPU where `auto` takes it."""
    return sightd.load_network(*files, precision="fp32", **options)


def assert_close(found, expected, tolerance=TOLERANCE):
    """Within `tolerance` in relative L2, blob by blob."""
    assert list(found) == list(expected)
    for name, values in expected.items():
        assert found[name].shape == values.shape, name
        assert found[name].dtype == np.float32
        norm = np.linalg.norm(values.astype(np.float64))
        assert np.linalg.norm(found[name].astype(np.float64) - values) <= tolerance * norm, name
        assert norm > 0, f"{name} is all zeros, which proves nothing"


def random_image(shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)
