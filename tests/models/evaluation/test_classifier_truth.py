import json

import numpy as np
import pytest

from sightd.graph import ops
from sightd.graph.model import Graph, Node
from tests.support.engine.graphs import window, write_pair


@pytest.fixture
def classify(squares, sightd_eval, tmp_path):
    """Evaluates a real classifier, which names a picture's strongest colour."""
    weights = np.broadcast_to(np.eye(3, dtype=np.float32)[:, :, None, None], (3, 3, 8, 8)).copy()
    sums = ops.Conv(ops.Weights.of(weights), ops.Weights.of(np.zeros(3, np.float32)), window(8, 8))
    nodes = (Node("sums", sums, ("data",), "logits"),)
    write_pair(Graph(input="data", channels=3, nodes=nodes, outputs=("logits",), declared_size=(8, 8)), tmp_path, "hue")
    card = tmp_path / "hue.yaml"
    card.write_text(
        "graph: hue.param\nhead: classifier\nlogits: true\nmean: 0\nscale: 0.004\nlabels: [red, green, blue]\n"
    )
    (squares.folder / "5.png").rename(squares.folder / "10.png")

    def run(truth, *arguments, encoding="utf-8"):
        (tmp_path / "ids.txt").write_bytes(truth.encode(encoding))
        return sightd_eval(squares.folder, tmp_path / "ids.txt", "--model", card, *arguments)

    return run


@pytest.mark.parametrize(
    ("truth", "encoding"),
    [
        ("0\n1\n2\n0\n2\n2", "utf-8"),
        ("0 \r\n1\r\n 2\r\n\r\n00\r\n2\t\r\n2\r\n\r\n", "utf-16"),
        ("0\r1\r2\r0\r2\r2", "utf-8-sig"),
    ],
)
def test_top_1_follows_the_natural_order_of_the_pictures(classify, truth, encoding):
    status, report, _ = classify(truth, "--json", encoding=encoding)
    assert (status, report["top1"]) == (0, pytest.approx(5 / 6))
    assert report["wrong"] == [{"picture": "4.png", "expected": 2, "found": 1}]
    assert "top-1 0.8333: 5 of 6 right" in classify(truth, encoding=encoding)[1]


@pytest.mark.parametrize(
    ("truth", "problem"),
    [
        ("0\n1\n", "has 2 class id(s), but"),
        ("", "has 0 class id(s)"),
        ("0\n" * 7, "has 6 picture(s)"),
        ("1\n2\n3\n", "ids.txt:3: the model has the classes 0 to 2, not 3; does the list count from 1?"),
        ("-1\n", "ids.txt:1: the model has the classes 0 to 2, not -1"),
        ("0\nred\n", 'ids.txt:2: expected a class id, found "red"'),
        ('{"url": "http://x"}', "found JSON, as for a detector; a classifier's truth has one whole number a line"),
    ],
)
def test_a_list_that_does_not_fit_gives_no_score(classify, truth, problem):
    status, out, log = classify(truth)
    assert (status, out, problem in log) == (1, "", True), log


def test_a_classifier_is_compared_with_its_record(classify, tmp_path):
    truth, path = "0\n1\n2\n" * 2, tmp_path / "run.json"
    assert classify(truth, "--record", path)[0] == 0
    assert classify(truth, "--expect", path, "--backend", "numpy")[0] == 0
    record = json.loads(path.read_text())
    best, second = record["pictures"][2]["detections"][:2]
    best["score"], second["score"] = second["score"], best["score"]
    path.write_text(json.dumps(record))
    status, report, _ = classify(truth, "--expect", path, "--json")
    assert (status, report["top1"], [row["picture"] for row in report["differing"]]) == (1, 1, ["2.png"])
    assert "blue (class 2)" in report["differing"][0]["differences"][0]
