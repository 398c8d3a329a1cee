"""How each engine converts, loads and runs a model. Each is imported only in the process that runs it."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from benchmarks.harness.job import CannotRunError, Floats, Job, Outputs

Run = Callable[[Floats], Outputs]


@dataclass(frozen=True)
class Engine:
    package: str
    load: Callable[[Job], Run]
    convert: Callable[[Job], None] | None = None
    """From ONNX to the engine's own format."""


def load_sightd(job: Job) -> Run:
    import sightd

    return sightd.load_network(job.param, job.weights, job.size, "native", job.threads, job.precision, job.outputs).run


def load_ncnn(job: Job) -> Run:
    import ncnn

    if job.param.suffix == ".onnx":
        raise CannotRunError("it does not read ONNX files")
    net = ncnn.Net()
    net.opt.num_threads = job.threads
    net.opt.use_vulkan_compute = False
    # By default it takes fp16 wherever the CPU has it.
    if job.precision == "fp32":
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if net.load_param(str(job.param)) or net.load_model(str(job.weights)):
        raise CannotRunError("it does not load the model")

    def run(image: Floats) -> Outputs:
        with net.create_extractor() as extractor:
            if extractor.input(job.input, ncnn.Mat(image)):
                raise CannotRunError("it does not take the input")
            results = {name: extractor.extract(name) for name in job.outputs}
        if any(status for status, _ in results.values()):
            raise CannotRunError("it does not compute every output")
        return {name: np.asarray(blob) for name, (_, blob) in results.items()}

    return run


def convert_for_mnn(job: Job) -> None:
    # The converter itself: its wrapper, MNN.tools, installs a logging client and uploads to it.
    import _tools

    files = "--modelFile", job.converted(".onnx"), "--MNNModel", job.converted(".mnn")
    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", *files, "--optimizePrefer", "2"])
    if not os.path.exists(job.converted(".mnn")):
        raise CannotRunError("its converter refuses the model")


def load_mnn(job: Job) -> Run:
    import MNN

    settings = {"backend": "CPU", "numThread": job.threads, "precision": "low" if job.precision == "fp16" else "normal"}
    runtime = MNN.nn.create_runtime_manager((settings,))
    module = MNN.nn.load_module_from_file(
        job.converted(".mnn"), [job.input], list(job.outputs), runtime_manager=runtime, shape_mutable=False
    )

    # The default argument keeps the runtime alive.
    def run(image: Floats, _runtime: object = runtime) -> Outputs:
        results = module.forward([MNN.expr.const(image, [1, *job.shape], MNN.expr.NCHW)])
        planar = (MNN.expr.convert(result, MNN.expr.NCHW) for result in results)
        return {name: result.read()[0].copy() for name, result in zip(job.outputs, planar, strict=True)}

    return run


def _onnxruntime() -> ModuleType:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


def convert_for_onnxruntime(job: Job) -> None:
    if job.precision == "fp16":
        raise CannotRunError("it has no setting that runs an fp32 model in fp16")
    onnxruntime = _onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    # Errors only: it warns that the file suits this machine alone, which is all that it is for.
    options.log_severity_level = 3
    options.optimized_model_filepath = job.converted(".optimised.onnx")
    onnxruntime.InferenceSession(job.converted(".onnx"), options, ["CPUExecutionProvider"])


def load_onnxruntime(job: Job) -> Run:
    onnxruntime = _onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(job.converted(".optimised.onnx"), options, ["CPUExecutionProvider"])

    def run(image: Floats) -> Outputs:
        results = session.run(job.outputs, {job.input: image[None]})
        return {name: batch[0] for name, batch in zip(job.outputs, results, strict=True)}

    return run


def _openvino() -> ModuleType:
    # Importing its conversion tools sends a usage event. The runtime does without them, and reads ONNX itself.
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def convert_for_openvino(job: Job) -> None:
    openvino = _openvino()
    model = openvino.Core().read_model(job.converted(".onnx"))
    openvino.save_model(model, job.converted(".xml"), compress_to_fp16=False)


def load_openvino(job: Job) -> Run:
    openvino = _openvino()
    precision = openvino.Type.f16 if job.precision == "fp16" else openvino.Type.f32
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        # Left alone, it takes bf16 or fp16 where it can, and one thread where two CPUs share a core.
        "INFERENCE_PRECISION_HINT": precision,
        "ENABLE_HYPER_THREADING": True,
    }
    compiled = openvino.Core().compile_model(job.converted(".xml"), "CPU", settings)
    for setting in ("INFERENCE_NUM_THREADS", "INFERENCE_PRECISION_HINT"):
        if (taken := compiled.get_property(setting)) != settings[setting]:
            raise CannotRunError(f"it changes {setting} to {taken}")
    request = compiled.create_infer_request()

    def run(image: Floats) -> Outputs:
        results = request.infer([image[None]], share_inputs=True, share_outputs=True)
        return {name: results[index][0] for index, name in enumerate(job.outputs)}

    return run


ENGINES = {
    "sightd": Engine("sightd", load_sightd),
    "ncnn": Engine("ncnn", load_ncnn),
    "mnn": Engine("MNN", load_mnn, convert_for_mnn),
    "onnxruntime": Engine("onnxruntime", load_onnxruntime, convert_for_onnxruntime),
    "openvino": Engine("openvino", load_openvino, convert_for_openvino),
}
