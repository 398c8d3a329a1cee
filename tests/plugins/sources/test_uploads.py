import itertools
import os
import shutil

import pytest

from sightd import SightdError
from sightd.core.state import daemon_state
from sightd.plugins.protocols import Notice
from sightd.plugins.sources import uploads
from sightd.plugins.sources.folder import FolderOptions, FolderSource
from tests.support.servers import jpeg
from tests.support.toy import scene


@pytest.fixture(autouse=True)
def _no_pause(monkeypatch):
    monkeypatch.setattr(uploads, "_SCAN_SECONDS", 0)
    monkeypatch.setattr(uploads, "_MAX_SCAN_SHARE", 1e9)


def watch(folder):
    return FolderSource(str(folder), FolderOptions(watch=True)).frames()


def scan(watcher, times=3):
    """The widths of the pictures that so many scans give."""
    scans = (itertools.takewhile(lambda item: item is not Notice.WAITING, watcher) for _ in range(times))
    return [offer.make().format.width for offer in itertools.chain.from_iterable(scans)]


def upload(path, width, keep=1.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = jpeg(scene(size=(width, 32)))
    path.write_bytes(data[: int(len(data) * keep)])
    os.utime(path, (width, width))


def test_each_upload_is_given_once_when_it_is_whole(tmp_path, caplog):
    watcher = watch(tmp_path)
    assert scan(watcher) == []
    for name, width in (("b.jpg", 40), ("2031/05/a.JPG", 48), (".c.jpg", 8), ("d.jpg.part", 8), (".trash/e.jpg", 8)):
        upload(tmp_path / name, width)
    upload(tmp_path / "slow.jpg", 56, keep=0.95)
    assert scan(watcher, 1) == []
    assert scan(watcher) == [40, 48]
    upload(tmp_path / "slow.jpg", 56)
    upload(tmp_path / "b.jpg", 64)
    assert scan(watcher) == [56, 64]
    assert not caplog.text


def test_a_restart_repeats_nothing_and_misses_nothing(tmp_path):
    upload(tmp_path / "a.jpg", 40)
    watcher = watch(tmp_path)
    assert scan(watcher) == [40]
    upload(tmp_path / "b.jpg", 48)
    # It is stopped while this one is being analysed.
    assert scan(watcher, 1) == []
    assert next(watcher).on_demand
    watcher.close()
    upload(tmp_path / "c.jpg", 56)
    assert scan(watch(tmp_path)) == [48, 56]


def test_a_share_that_is_away_for_a_while_repeats_nothing(tmp_path):
    upload(tmp_path / "share/a.jpg", 40)
    watcher = watch(tmp_path / "share")
    assert scan(watcher) == [40]
    (tmp_path / "share").rename(tmp_path / "away")
    with pytest.raises(SightdError, match="cannot read"):
        scan(watcher)
    (tmp_path / "share").mkdir()
    watcher = watch(tmp_path / "share")
    assert scan(watcher) == []
    shutil.move(tmp_path / "away/a.jpg", tmp_path / "share")
    assert scan(watcher) == []


def test_a_picture_that_stays_damaged_is_reported_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(uploads, "_PATIENCE_SECONDS", 0)
    upload(tmp_path / "cut.jpg", 40, keep=0.9)
    assert scan(watch(tmp_path), 6) == []
    assert caplog.text.count("cut.jpg") == 1


def test_it_works_without_its_record_and_says_what_that_means(tmp_path, caplog):
    upload(tmp_path / "a.jpg", 40)
    assert scan(watch(tmp_path)) == [40]
    (record,) = daemon_state().glob("watched/*.db")
    record.write_bytes(b"junk" * 999)
    assert scan(watch(tmp_path)) == [40]
    assert caplog.text.count("a restart will analyse the same pictures again") == 1
