"""The JSON-lines file, with real files and pipes. tests/rigs/test_webhook_and_jsonl.py fills a real disk."""

import asyncio
import json
import os
import tempfile
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightd.core.errors import SightdError
from sightd.core.messages import message
from sightd.plugins.outputs.common import background
from sightd.plugins.outputs.common.paths import user_state
from sightd.plugins.outputs.jsonl import output as jsonl
from sightd.plugins.outputs.jsonl import stream, writer
from sightd.plugins.outputs.jsonl.output import JsonlOptions, JsonlOutput
from sightd.plugins.outputs.jsonl.rotating_file import RotatingFile
from sightd.plugins.outputs.socket.client import as_line
from tests.support.daemon import wait_for
from tests.support.events import EventScript, publish, serving, start


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(background, "REST_SECONDS", 0)
    monkeypatch.setattr(background, "RETRY_SECONDS", 0.005)
    monkeypatch.setattr(stream, "PATIENCE_SECONDS", 0.01)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "seen.jsonl"


def journal(path, **options):
    return JsonlOutput(JsonlOptions(path, **options))


def read(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


def notes(count, padding=0):
    return [message("camera", camera="door", seq=seq, reason="x" * padding) for seq in range(count)]


def found(*labels):
    return message("detections", camera="door", detections=[{"label": it, "score": 0.5} for it in labels])


def append(file, messages):
    lines = list(map(as_line, messages))
    while lines:
        del lines[: file.append(lines)]


def test_by_default_it_adds_events_and_states_to_a_private_file_in_the_state_folder():
    kept = [*EventScript('d\u00f6r\n"\u2028\U0001f6aa').arrive(0), *notes(1)]
    for _ in range(2):
        with serving(journal(None)) as output:
            publish(output, [message("hello"), message("status"), found("dog")], kept)
    assert (read(user_state() / "events.jsonl"), output.lost) == (kept * 2, 0)
    assert not output.path.stat().st_mode & 0o007


def test_types_and_the_sockets_filter_choose(path):
    output = journal(path, types=("hello", "detections"), labels=("dog",), cameras=("door",))

    async def run():
        await output.start(lambda: message("hello"))
        publish(output, [found("cat", "dog"), found("dog") | {"camera": "yard"}], notes(1))
        await output.close()

    asyncio.run(run())
    assert read(path) == [message("hello"), found("dog")]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.lists(st.integers(0, 400), max_size=6), max_size=5), st.integers(0, 3))
def test_rotation_keeps_the_newest_lines_in_order_within_the_limits(batches, old_files):
    with tempfile.TemporaryDirectory() as folder:
        file, told = RotatingFile(Path(folder, "a"), 300, old_files), []
        for batch in batches:
            told += (new := [message("camera", seq=len(told) + at, pad="x" * it) for at, it in enumerate(batch)])
            append(file, new)
        files = sorted(Path(folder).iterdir(), reverse=True)
        kept = [line for it in files for line in read(it)]
        assert all(it.stat().st_size <= 300 or len(read(it)) == 1 for it in files)
    assert len(files) <= old_files + 1
    assert kept == told[len(told) - len(kept) :]
    assert kept == told or (len(files) == old_files + 1 and len(kept) >= len(files))


def test_rotation_goes_round_other_peoples_files_and_follows_a_link(path, tmp_path):
    (link := tmp_path / "link").symlink_to(path)
    (diary := tmp_path / "seen.jsonl.1").write_text("dear diary")
    append(RotatingFile(link, 10, 2), told := notes(4))
    assert (read(link), read(tmp_path / "seen.jsonl.2")) == (told[3:], told[2:3])
    with pytest.raises(SightdError, match="not sightd's to replace"):
        append(RotatingFile(link, 10, 1), told)
    assert (diary.read_text(), link.is_symlink()) == ("dear diary", True)


@pytest.mark.parametrize("act", [lambda it: it.rename(f"{it}.old"), Path.unlink, lambda it: it.write_bytes(b"")])
def test_it_follows_an_outside_rotation(path, act):
    first, second = notes(2)
    with serving(journal(path)) as output:
        output.publish(first)
        wait_for(lambda: read(path))
        act(path)
        output.publish(second)
    assert read(path) == [second]


def test_a_line_torn_anywhere_never_spoils_the_next(path):
    before, torn, after = notes(3)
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
    with pytest.raises(SightdError, match="something other than sightd's messages"), serving(journal(path)):
        pass
    assert path.read_bytes() == content


def test_a_path_that_cannot_be_a_file_is_refused(path, tmp_path):
    path.touch()
    for wrong, reason in ((tmp_path, "Is a directory"), (path / "a", "not a folder"), (tmp_path / ("a" * 300), "long")):
        with pytest.raises(SightdError, match=reason):
            start(journal(wrong))


def test_a_gap_stands_where_messages_were_lost_and_events_outlast_detections(path, monkeypatch, caplog):
    monkeypatch.setattr(writer, "MAX_QUEUED_BYTES", 4 * len(as_line(found("x" * 500))))
    frames, (state,) = [found("x" * 500)] * 5, notes(1)
    with serving(journal(path, types=("detections", "camera"))) as output:
        path.write_text("not for sightd")
        publish(output, frames, [state], frames)
        wait_for(lambda: "will try again" in caplog.text)
        assert path.read_text() == "not for sightd"
        path.unlink()
    assert read(path) == [*frames[:2], message("gap", missed=3), state, message("gap", missed=5)]
    assert output.lost == 8


def test_what_could_not_be_written_by_the_end_is_counted(path):
    os.mkfifo(path)
    with serving(journal(path)) as output:
        publish(output, notes(3))
    assert output.lost == 3


def test_a_pipe_gets_whole_lines_though_its_reader_is_late_and_slow(path, caplog):
    os.mkfifo(path)
    with serving(journal(path)) as output:
        publish(output, told := notes(3, 100_000))
        wait_for(lambda: f"nobody reads {path}" in caplog.text)
        with path.open("rb") as reader:
            time.sleep(0.05)
            assert [json.loads(reader.readline()) for _ in told] == told
        output.publish(last := notes(1)[0])
        time.sleep(0.05)
        with path.open("rb") as reader:
            assert json.loads(reader.readline()) == last
    assert output.lost == 0


def test_a_disk_that_hangs_holds_up_neither_the_start_nor_messages(path, monkeypatch, caplog):
    answers, real_stat = threading.Event(), os.stat

    def hanging_stat(name, **options):
        if str(name) == str(path):
            assert answers.wait(60)
        return real_stat(name, **options)

    monkeypatch.setattr(jsonl, "CLAIM_SECONDS", 0.02)
    monkeypatch.setattr(os, "stat", hanging_stat)
    with serving(journal(path)) as output:
        publish(output, told := notes(3))
        assert "no answer from the disk" in caplog.text
        answers.set()
    assert read(path) == told


def test_at_a_reload_one_file_gets_each_message_once_however_it_is_spelt(path, tmp_path):
    (tmp_path / "link").symlink_to(path)
    told, old = notes(4), start(journal(path))
    old.publish(told[0])
    with serving(journal(tmp_path / "link", old_files=1)) as new:
        for content in told[1:3]:
            old.publish(content)
            new.publish(content)
        asyncio.run(old.close())
        new.publish(told[3])
    assert read(path) == told
