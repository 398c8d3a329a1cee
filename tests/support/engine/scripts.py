"""ncnn graphs in shorthand, so that a test spells out the keys and sightd's own writer plays no part.

A line is `Type inputs>outputs keys`, with commas between names. With no `>`, a layer reads the blob that
the line before wrote. The input is called "in". Splits are added where a blob has several readers.
"""

from collections import Counter
from pathlib import Path

from sightd.graph.ncnn.reader import read_ncnn
from sightd.graph.seed import with_seeded_weights
from sightd.graph.shapes import with_size
from tests.support.engine.seeding import seeded_pair


def conv(inputs, outputs, kernel=1, keys="", wires="", groups=1, kind="Convolution"):
    count = outputs * inputs // groups * kernel * kernel
    kind, keys = (f"{kind}DepthWise", f"7={groups} {keys}") if groups > 1 else (kind, keys)
    return f"{kind} {wires} 0={outputs} 1={kernel} 5=1 6={count} {keys}"


def shape_keys(shape):
    return " ".join(
        f"{key}={side}" for key, side in zip((0, 1, 11, 2) if len(shape) == 4 else (0, 1, 2), shape[::-1], strict=False)
    )


class Script:
    def __init__(self, shape, *lines):
        self.shape, self.lines = shape, lines

    def text(self):
        layers, previous = [("Input", [], ["in"], [shape_keys(self.shape)])], "in"
        for index, line in enumerate(self.lines):
            kind, *keys = line.split()
            wires = keys.pop(0) if keys and ">" in keys[0] else f"{previous}>"
            inputs, outputs = ([name for name in names.split(",") if name] for names in wires.split(">"))
            layers.append((kind, inputs, outputs or [f"t{index}"], keys))
            previous = layers[-1][2][-1]

        uses, copies, rows = Counter(name for _, inputs, _, _ in layers for name in inputs), {}, []
        for kind, inputs, outputs, keys in layers:
            rows.append((kind, [copies[name].pop() if name in copies else name for name in inputs], outputs, keys))
            for name in (name for name in outputs if uses[name] > 1):
                copies[name] = [f"{name}_{at}" for at in range(uses[name])]
                rows.append(("Split", [name], list(copies[name]), []))
        lines = [
            " ".join([kind, f"layer{at}", str(len(inputs)), str(len(outputs)), *inputs, *outputs, *keys])
            for at, (kind, inputs, outputs, keys) in enumerate(rows)
        ]
        return "\n".join(["7767517", f"{len(rows)} {sum(len(row[2]) for row in rows)}", *lines, ""])

    def seeded_graph(self):
        graph = with_seeded_weights(read_ncnn(self.text(), Path("script.param"), None))
        return with_size(graph, graph.declared_size)

    def write(self, folder):
        (folder / "model.param").write_text(self.text())
        return seeded_pair(folder / "model.param", folder)
