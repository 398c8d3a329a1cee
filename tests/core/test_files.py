import os

import pytest

from sightd import SightdError
from sightd.core.files import read_text, remove_abandoned_writes, write_atomically


def test_an_interrupted_write_leaves_the_old_file_alone(tmp_path):
    (tmp_path / "file").write_text("old")

    def write():
        with write_atomically(tmp_path / "file") as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SightdError, match=r"cannot write .*file/inside"), write_atomically(tmp_path / "file/inside"):
        pass


def test_text_in_another_encoding_names_its_line(tmp_path):
    (tmp_path / "names").write_bytes("person\n腳踏車\n".encode("cp950"))
    with pytest.raises(SightdError, match=r"names:2: .*not UTF-8"):
        read_text(tmp_path / "names", 100, SightdError)


def test_a_large_file_and_a_pipe_are_refused(tmp_path):
    (tmp_path / "large").write_text("x" * 101)
    with pytest.raises(SightdError, match="limit of 100 bytes"):
        read_text(tmp_path / "large", 100, SightdError)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(SightdError, match="not a file"):
        read_text(tmp_path / "pipe", 100, SightdError)


def test_what_a_killed_writer_left_is_removed_and_a_live_write_is_not(tmp_path):
    (tmp_path / ".sightd-0123.part").write_text("half")
    with write_atomically(tmp_path / "file") as file:
        file.write(b"whole")
        file.flush()
        remove_abandoned_writes(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "whole")]
