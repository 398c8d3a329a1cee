"""The JSON-lines file, with real files and pipes. tests/rigs/test_webhook_and_jsonl.py fills a real disk."""

import json
import os
import random
import re
import select
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightd.core.errors import SightdError
from sightd.core.messages import message, to_json
from sightd.core.state import user_state
from sightd.daemon.outputs import runner
from sightd.plugins import delivery
from sightd.plugins.outputs.jsonl import files
from sightd.plugins.outputs.jsonl import output as jsonl
from sightd.plugins.outputs.jsonl.files import RotatingFile
from tests.support.daemon import wait_for
from tests.support.events import EventScript
from tests.support.outputs.output_thread import serving
from tests.support.outputs.runtime import hello_with, plugin


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(jsonl, "POLICY", replace(jsonl.POLICY, rest=0, max_pause=0.005))
    monkeypatch.setattr(delivery, "FIRST_PAUSE_SECONDS", 0.005)
    monkeypatch.setattr(files, "READER_SECONDS", 0.01)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "seen.jsonl"


def to_file(path, **options):
    return plugin("jsonl", path=path, **options)


def as_line(content):
    return f"{to_json(content)}\n".encode()


def read(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


def states(count, padding=0):
    return [message("camera", camera="door", seq=seq, reason="x" * padding) for seq in range(count)]


def found(*labels):
    return message("detections", camera="door", detections=[{"label": label, "score": 0.5} for label in labels])


def append(file, messages):
    for content in messages:
        file.append(as_line(content))


def test_by_default_it_adds_events_and_states_to_a_private_file_in_the_state_folder():
    kept = [*EventScript('d\u00f6r\n"\u2028\U0001f6aa').arrive(0), *states(1)]
    for _ in range(2):
        with serving(to_file(None)) as output:
            output.publish([message("hello"), message("status"), found("dog")], kept)
    assert (read(user_state() / "events.jsonl"), output.lost) == (kept * 2, 0)
    assert not (user_state() / "events.jsonl").stat().st_mode & 0o007


def test_types_and_the_sockets_filter_choose(path):
    with serving(to_file(path, types=("hello", "detections"), labels=("dog",), cameras=("door",))) as output:
        output.publish([found("cat", "dog"), found("dog") | {"camera": "yard"}], states(1), EventScript().arrive(0))
    assert read(path) == [hello_with(), found("dog")]


def scored(score, at, camera="door"):
    box = {"label": "person", "score": score, "track": 1, "box": [1, 2, 3, 4]}
    return [message("detections", camera=camera, frame=at, time=at, detections=[box])]


def summary(path):
    return [(event["phase"], event["score"]) for event in read(path)]


def test_min_score_applies_to_events_with_the_default_types(path):
    script = EventScript()
    with serving(to_file(path, min_score=0.9)) as output:
        output.publish(script.arrive(0, score=0.5), scored(0.6, 1), scored(0.99, 1, "yard"), script.relabel(2, "dog"))
        output.publish(script.leave(3), script.cross(4, score=0.5), scored(0.99, 5))
        output.publish(strong := [*script.cross(6, score=0.9), *script.arrive(7, score=0.9), *script.leave(8)])
    assert read(path) == strong


def test_an_event_starts_on_the_frame_where_it_reaches_min_score_also_over_a_reload(path):
    script = EventScript()
    with serving(to_file(path, min_score=0.7)) as output:
        output.publish(weak := script.arrive(0, score=0.5), scored(0.6, 1))
        output.reload(to_file(path, min_score=0.75))
        output.publish(scored(0.7, 2), scored(0.8, 3), scored(0.9, 4))
        assert wait_for(lambda: read(path)) == [weak[0] | {"score": 0.8, "frame": 3, "time": 3, "box": [1, 2, 3, 4]}]
        output.reload(to_file(path, min_score=1))
        output.publish(script.leave(5))
    assert summary(path) == [("start", 0.8), ("end", 0.8)]


def test_an_event_that_reaches_min_score_only_in_its_end_gets_a_start_first(path):
    script = EventScript()
    with serving(to_file(path, min_score=0.8)) as output:
        output.publish(script.arrive(0, score=0.5), script.leave(1))
    assert summary(path) == [("start", 0.8), ("end", 0.8)]
    assert read(path)[1].keys() - read(path)[0].keys() == {"duration", "reason"}


def test_an_event_that_began_before_the_output_did_gets_a_start_before_its_end(path):
    script = EventScript()
    script.arrive(0, score=0.8)
    with serving(to_file(path)) as output:
        output.publish(script.leave(1))
    assert summary(path) == [("start", 0.8), ("end", 0.8)]


def test_with_any_scores_labels_and_reloads_starts_and_ends_come_in_pairs(path):
    rng, script = random.Random(1), EventScript()
    with serving(to_file(path, min_score=0.85)) as output:
        for at in range(400):
            looks = {"score": rng.random(), "label": rng.choice(["dog", "person"])}
            if 1 not in script.live:
                output.publish(script.arrive(at, **looks))
            elif rng.random() < 0.3:
                output.publish(script.leave(at))
            else:
                output.publish(scored(looks["score"], at), script.relabel(at, **looks))
            if at % 20 == 0:
                output.reload(to_file(path, min_score=rng.uniform(0.85, 1), labels=rng.choice([None, ("dog",)])))
        output.publish(script.table.end_all("stopped", 0))
    assert re.fullmatch(r"(start (update )*end ){10,}", "".join(f"{phase} " for phase, _ in summary(path)))
    assert min(score for _, score in summary(path)) >= 0.85


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.lists(st.integers(0, 400), max_size=6), max_size=5), st.integers(0, 3))
def test_rotation_keeps_the_newest_lines_in_order_within_the_limits(batches, old_files):
    with tempfile.TemporaryDirectory() as folder:
        file, events = RotatingFile(Path(folder, "a"), 300, old_files), []
        for batch in batches:
            events += (
                new := [message("camera", seq=len(events) + at, pad="x" * size) for at, size in enumerate(batch)]
            )
            append(file, new)
        paths = sorted(Path(folder).iterdir(), reverse=True)
        kept = [line for path in paths for line in read(path)]
        assert all(path.stat().st_size <= 300 or len(read(path)) == 1 for path in paths)
    assert len(paths) <= old_files + 1
    assert kept == events[len(events) - len(kept) :]
    assert kept == events or (len(paths) == old_files + 1 and len(kept) >= len(paths))


def test_rotation_goes_round_other_peoples_files_and_follows_a_link(path, tmp_path):
    (link := tmp_path / "link").symlink_to(path)
    (diary := tmp_path / "seen.jsonl.1").write_text("dear diary")
    append(RotatingFile(link, 10, 2), events := states(4))
    assert (read(link), read(tmp_path / "seen.jsonl.2")) == (events[3:], events[2:3])
    with pytest.raises(SightdError, match="not sightd's to replace"):
        append(RotatingFile(link, 10, 1), events)
    assert (diary.read_text(), link.is_symlink()) == ("dear diary", True)


@pytest.mark.parametrize(
    "act", [lambda path: path.rename(f"{path}.old"), Path.unlink, lambda path: path.write_bytes(b"")]
)
def test_it_follows_an_outside_rotation(path, act):
    first, second = states(2)
    with serving(to_file(path)) as output:
        output.publish([first])
        wait_for(lambda: read(path))
        act(path)
        output.publish([second])
    assert read(path) == [second]


def test_a_line_torn_anywhere_never_spoils_the_next(path):
    before, torn, after = states(3)
    for whole in (b"", as_line(before)):
        for cut in (0, 1, 5, 15, 30, len(as_line(torn)) - 2, len(as_line(torn)) - 1):
            path.write_bytes(whole + as_line(torn)[:cut])
            append(RotatingFile(path, 1000, 0), [after])
            assert path.read_bytes().startswith(whole + as_line(torn)[:cut])
            assert json.loads(path.read_bytes().splitlines()[-1]) == after
            # As after a full disk, when the same line is offered again.
            path.write_bytes(whole + as_line(torn)[:cut])
            append(RotatingFile(path, 1000, 0), [torn, after])
            assert path.read_bytes() == whole + as_line(torn) + as_line(after)
    path.write_bytes(bytes(300))
    for _ in range(2):
        append(RotatingFile(path, 1000, 0), [after])
    assert path.read_bytes() == bytes(300) + b"\n" + as_line(after) * 2


@pytest.mark.parametrize("content", [b"cameras:\n", b'{"version":1}\n', bytes(70_000)], ids=["yaml", "json", "image"])
def test_a_file_that_is_not_its_own_is_refused_and_left_as_it_is(path, content):
    path.write_bytes(content)
    with pytest.raises(SightdError, match="something other than sightd's messages"), serving(to_file(path)):
        pass
    assert path.read_bytes() == content


def test_a_path_that_cannot_be_a_file_is_refused(path, tmp_path):
    path.touch()
    for wrong, reason in (
        (tmp_path, "something other"),
        (path / "a", "not a folder"),
        (tmp_path / ("a" * 300), "long"),
    ):
        with pytest.raises(SightdError, match=reason), serving(to_file(wrong)):
            pass


def test_a_gap_stands_where_messages_were_lost_and_events_outlast_detections(path, monkeypatch, caplog):
    monkeypatch.setattr(jsonl, "POLICY", replace(jsonl.POLICY, capacity=4 * len(as_line(found("x" * 500)))))
    frames, (state,) = [found("x" * 500)] * 5, states(1)
    with serving(to_file(path, types=("detections", "camera"))) as output:
        path.write_text("not for sightd")
        output.publish(frames, [state], frames)
        wait_for(lambda: "will try again" in caplog.text)
        assert path.read_text() == "not for sightd"
        path.unlink()
    assert read(path) == [*frames[:2], message("gap", missed=3), state, message("gap", missed=5)]
    assert output.lost == 8


def test_a_full_queue_takes_the_end_of_an_event_that_has_started(path, monkeypatch):
    monkeypatch.setattr(jsonl, "POLICY", replace(jsonl.POLICY, capacity=1))
    script = EventScript()
    with serving(to_file(path)) as output:
        output.publish(start := script.arrive(0), script.cross(1), end := script.leave(2))
    assert read(path) == [*start, message("gap", missed=1), *end]


def test_what_could_not_be_written_by_the_end_is_counted(path):
    os.mkfifo(path)
    with serving(to_file(path)) as output:
        output.publish(states(3))
    assert output.lost == 3


def test_a_pipe_gets_whole_lines_though_its_reader_is_late_and_slow(path, caplog):
    os.mkfifo(path)
    with serving(to_file(path)) as output:
        output.publish(events := states(3, 100_000))
        wait_for(lambda: f"nobody reads {path}" in caplog.text)
        with path.open("rb") as reader:
            time.sleep(0.05)
            assert [json.loads(reader.readline()) for _ in events] == events
            # A reload does not close the pipe, which its reader would take for the end.
            output.reload(to_file(path, old_files=1))
            assert select.select([reader], [], [], 0)[0] == []
        wait_for(lambda: not output.stats("jsonl").queued)
        output.publish([last := states(1)[0]])
        wait_for(lambda: output.stats("jsonl").problem)
        next_reader = path.open("rb")
    with next_reader:
        assert next_reader.read() == as_line(last)
    assert output.lost == 0


def test_a_disk_that_hangs_holds_up_neither_the_start_nor_messages(path, monkeypatch, caplog):
    answers, real_stat = threading.Event(), os.stat

    def hanging_stat(name, **options):
        if str(name) == str(path):
            assert answers.wait(60)
        return real_stat(name, **options)

    monkeypatch.setattr(jsonl, "CHECK_SECONDS", 0.02)
    monkeypatch.setattr(os, "stat", hanging_stat)
    with serving(to_file(path)) as output:
        output.publish(events := states(3))
        assert "no answer from the disk" in caplog.text
        answers.set()
    assert read(path) == events


def test_at_a_reload_one_file_gets_each_message_once_though_a_write_outlasts_it(path, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(path)
    entered, released, real_append = threading.Event(), threading.Event(), RotatingFile.append

    def slow_append(file, line):
        entered.set()
        assert released.wait(60)
        real_append(file, line)

    monkeypatch.setattr(RotatingFile, "append", slow_append)
    with serving(to_file(path)) as output:
        output.publish((messages := states(4))[:3])
        assert entered.wait(60)
        with monkeypatch.context() as patch:
            patch.setattr(runner, "_QUEUE_SHARE", 0.001)
            patch.setattr(jsonl, "CHECK_SECONDS", 0.01)
            output.reload(to_file(tmp_path / "link", old_files=1))
        output.publish(messages[3:])
        released.set()
    assert (read(path), output.lost) == (messages, 0)
