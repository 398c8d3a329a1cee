"""The manual's examples work as they are printed."""

import json
import os
import re
import shlex
import subprocess

import numpy as np
import pytest
import yaml

from sightd.cli.main import build_parser, main
from sightd.graph import ops
from sightd.graph.model import Graph, Node
from tests.docs.pages import PAGES, code_blocks
from tests.plugins.test_outside_plugins import write_wheel
from tests.support.daemon import DEADLINE, SIGHTD
from tests.support.engine.graphs import window, write_pair

EXAMPLES = code_blocks("yaml")


def find_example(first_line):
    (text,) = (text for text in EXAMPLES.values() if text.startswith(f"{first_line}\n"))
    return text


CARD = find_example("# birds.yaml")
AUTOMATION = find_example("# In Home Assistant")
WITH_PLUGINS = find_example("# sightd.yaml")
RUNTIME_CARD = find_example("# yolox.yaml")
# Any other example must be a whole configuration, so a fragment fails its test.
CONFIGURATIONS = {
    place: text for place, text in EXAMPLES.items() if text not in (CARD, RUNTIME_CARD, AUTOMATION, WITH_PLUGINS)
}


def write_birds_model(folder):
    """A network that fits the example card: two grids of three anchors and two classes."""
    weights, bias = ops.Weights.of(np.zeros((21, 3, 1, 1), np.float32)), ops.Weights.of(np.zeros(21, np.float32))
    nodes = tuple(
        Node(f"conv{stride}", ops.Conv(weights, bias, window(1, stride)), ("data",), f"grid{stride}")
        for stride in (32, 16)
    )
    write_pair(Graph(input="data", channels=3, nodes=nodes, outputs=("grid32", "grid16")), folder, "birds")
    (folder / "birds.yaml").write_text(CARD)


def test_every_yaml_block_is_found():
    fences = sum(len(re.findall(r"(?im)^\s*(?:```|~~~)\s*ya?ml", page.read_text())) for page in PAGES)
    assert len(EXAMPLES) == fences
    assert {"README.md", "getting-started.md", "rules.md"} <= {place.partition(":")[0] for place in CONFIGURATIONS}


@pytest.mark.parametrize("place", CONFIGURATIONS)
def test_check_accepts_the_configuration(place, tmp_path, monkeypatch, capsys):
    text = CONFIGURATIONS[place]
    for variable in re.findall(r"\{env: (\w+)\}", text):
        urls = {"WEBHOOK_URL": "http://127.0.0.1/", "ALERT_URL": "json://127.0.0.1/"}
        monkeypatch.setenv(variable, urls.get(variable, "0123456789abcdef"))
    for credential in re.findall(r"\{credential: (\w+)\}", text):
        (tmp_path / credential).write_text("secret")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    write_birds_model(tmp_path)
    (tmp_path / "sightd.yaml").write_text(text)

    status = main(["check", str(tmp_path / "sightd.yaml"), "--json"])
    output, errors = capsys.readouterr()
    assert status == 0, errors
    assert list(json.loads(output)["cameras"]) == list(yaml.safe_load(text).get("cameras", []))


def test_check_accepts_the_configuration_with_plugins(tmp_path):
    """In a new process, since a process looks for plugins only once."""
    (tmp_path / "sightd.yaml").write_text(WITH_PLUGINS)
    environment = os.environ | {"PYTHONPATH": write_wheel(tmp_path)}
    command = [*SIGHTD, "check", tmp_path / "sightd.yaml", "--json"]
    assert json.loads(subprocess.check_output(command, env=environment, timeout=DEADLINE))["outputs"] == ["journal"]


def test_every_command_line_parses():
    lines = "".join([*code_blocks("sh").values(), *code_blocks("console").values()])
    commands = re.findall(r"(?m)^(?:\$ |sudo )?sightd ([^&>\n]*)", lines)
    assert "run sightd.yaml" in commands
    parser = build_parser()
    for command in commands:
        assert parser.parse_args(shlex.split(command, comments=True)).handler
