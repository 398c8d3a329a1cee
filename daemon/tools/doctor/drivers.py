"""The doctor's checks that call a driver, and so run in a worker."""

import math
from dataclasses import replace
from typing import Any

from sightd.backends.opencl.discovery import DeviceList, find_devices
from sightd.backends.protocols import CompileOptions
from sightd.backends.registry import compile_graph, prepared, refusals_of
from sightd.backends.selection.verify import MAX_ERROR, error_of, precision_of, sample_input, small_detector


def report_devices() -> DeviceList:
    found = find_devices()
    return DeviceList([replace(device, handle=None) for device in found.devices], found.left_out)


def check_backend(name: str, options: CompileOptions) -> dict[str, Any]:
    graph = prepared(small_detector())
    if reasons := refusals_of(name, graph, options):
        return {"result": "unavailable", "reason": "; ".join(reasons)}
    program, image = compile_graph(graph, name, options), sample_input(graph)
    error = error_of(program.run(image), graph, image)
    if error <= (max_error := MAX_ERROR[precision_of(program)]):
        return {"result": "passed", "error": error}
    problem = f"are {error:.1e} from numpy's, over {max_error:.0e}" if math.isfinite(error) else "are not finite"
    return {"result": "failed", "reason": f"its results {problem}"}
