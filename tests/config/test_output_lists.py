"""An output that is listed several times."""

import json
import os
import re
import socket
from dataclasses import make_dataclass
from pathlib import Path

import pytest

from sightd.cli.main import main
from sightd.daemon.tools.events import find_history
from sightd.plugins.outputs.mqtt.names import board_id, default_node
from sightd.plugins.registry import OUTPUTS
from tests.support.config import problems

START = "cameras: {door: {source: 'demo:photos'}}\noutputs:\n"
HOOK = "url: http://127.0.0.1:1/secret"


def listed(name, *items):
    """A configuration with the items on lines 4, 5 and so on."""
    return f"{START}  {name}:\n" + "".join(f"    - {{{item}}}\n" for item in items)


def test_a_list_gives_one_output_for_each_item_in_order(load, tmp_path):
    config = load(listed("jsonl", "path: b.jsonl", "", "path: a.jsonl") + "  socket:\n")
    assert [(output.name, output.options.path) for output in config.outputs] == [
        ("jsonl", tmp_path / "b.jsonl"),
        ("jsonl", None),
        ("jsonl", tmp_path / "a.jsonl"),
        ("socket", None),
    ]


def test_a_list_of_one_is_the_same_as_its_item(load):
    assert load(listed("webhook", HOOK)) == load(f"{START}  webhook: {{{HOOK}}}\n")


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("webhook", HOOK, f"{HOOK}-2"),
        ("webhook", f"{HOOK}, labels: person", f"{HOOK}, labels: animal"),
        ("web", "", "port: 8481"),
        ("web", "", "host: 127.0.0.2"),
        ("mqtt", "host: 127.0.0.1", "host: 127.0.0.1, port: 1884"),
        ("mqtt", "host: 127.0.0.1", "host: 127.0.0.1, node: second"),
    ],
)
def test_outputs_that_share_nothing_are_accepted(load, name, first, second):
    assert [output.name for output in load(listed(name, first, second)).outputs] == [name, name]


@pytest.mark.parametrize(
    ("name", "first", "second", "shared"),
    [
        ("webhook", HOOK, HOOK, "these options"),
        ("web", "", "host: 0.0.0.0, allow_unauthenticated: true", "port 8480"),
        ("socket", "path: s.sock", "path: elsewhere/../s.sock", ".*/s.sock"),
        ("socket", "", "path: RUNTIME/sightd/sightd.sock", ".*/sightd.sock"),
        ("history", "max_days: 1", "max_days: 2", ".*/history.db"),
        ("history", "", "path: STATE/sightd/history.db", ".*/history.db"),
        ("snapshots", "", "draw_box: false", ".*/snapshots"),
        ("jsonl", "types: event", "types: camera", r".*\.jsonl"),
        ("frigate", "endpoint: 'ipc:///tmp/a'", "endpoint: 'ipc:///tmp/a', max_wait: 3", "/tmp/a"),
        ("mqtt", "host: localhost", "host: LOCALHOST, port: 1883, node: NODE", "the node .* at localhost:1883"),
    ],
)
def test_outputs_that_would_share_a_destination_are_refused(load, name, first, second, shared):
    second = second.replace("STATE", os.environ["XDG_STATE_HOME"]).replace("RUNTIME", os.environ["XDG_RUNTIME_DIR"])
    second = second.replace("NODE", default_node(socket.gethostname(), board_id()))
    (problem,) = problems(load, listed(name, first, second))
    assert re.fullmatch(f'5: outputs.{name}: the output "{name}" also uses {shared}, on line 4; give each .*', problem)


def test_an_outside_output_is_compared_by_its_path(load, monkeypatch):
    options = make_dataclass("Options", [("path", Path), ("note", str, "")], frozen=True)
    monkeypatch.setattr(OUTPUTS.load("jsonl"), "Options", options)
    assert len(load(listed("jsonl", "path: a", "path: b")).outputs) == 2
    assert re.search("also uses .*/a, on line 4", problems(load, listed("jsonl", "path: a", "path: a, note: b"))[0])


@pytest.mark.parametrize(
    ("text", "start"),
    [
        (listed("webhook", HOOK, ""), '5: outputs.webhook: "url" is missing'),
        (listed("webhook", HOOK, f"{HOOK}-2, lables: person"), "5: outputs.webhook.lables: unknown key"),
        (listed("webhook", HOOK, f"{HOOK}, cameras: dor"), '5: outputs.webhook.cameras: "dor" is not among the'),
        (f"{START}  history:\n    - {{}}\n    - h.db\n", "5: outputs.history: expected keys with values"),
        (f"{START}  webhook: []\n", "3: outputs.webhook: the list is empty"),
        (listed("jsonl", *(f"path: f{n}" for n in range(33))), "2: outputs: 33 outputs are more than the limit of 32"),
    ],
    ids=["missing", "unknown", "misspelt-name", "text", "empty", "too-many"],
)
def test_an_error_names_the_line_of_its_item(load, text, start):
    (problem,) = problems(load, text)
    assert problem.startswith(start)


def test_check_lists_every_output_and_frigate_and_events_take_the_first(tmp_path, capsys):
    path = tmp_path / "sightd.yaml"
    path.write_text(
        listed("deepstack", "port: 5001", "port: 5002")
        + "  history: [{path: a.db}, {path: b.db}]\n  snapshots: [{path: a}, {path: b}]\n"
    )
    assert main(["check", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["outputs"] == ["deepstack"] * 2 + ["history"] * 2 + ["snapshots"] * 2
    assert main(["frigate", str(path)]) == 0
    assert "http://127.0.0.1:5001/" in capsys.readouterr().out
    assert find_history(path) == (tmp_path / "a.db", tmp_path / "a")
