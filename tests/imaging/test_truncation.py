import numpy as np
import pytest

from sightd import SightdError
from sightd.imaging.video import CutShortError, read_video
from tests.support.toy import write_video

NOISE = list(np.random.default_rng(0).integers(0, 255, (12, 48, 48, 3), np.uint8))
FILES = [
    ("a.mp4", {"movflags": "faststart"}),
    ("parts.mp4", {"movflags": "empty_moov", "frag_duration": "100000"}),
    ("a.mkv", {}),
    ("live.mkv", {"live": "1"}),
    ("a.avi", {"codec": "mpeg4"}),
    ("a.ts", {}),
    ("a.m2ts", {}),
    ("a.flv", {}),
]
CLOCKS = {
    "steady": list(range(12)),
    "late": [9000 + tick for tick in range(12)],
    "paused": [*range(6), *range(900, 906)],
    "long-last": [*range(11), 2000],
}


@pytest.mark.parametrize(("name", "options"), FILES)
@pytest.mark.parametrize("clock", CLOCKS)
def test_a_whole_recording_is_whole_whatever_its_clock(name, options, clock, tmp_path):
    path = write_video(tmp_path / name, NOISE, ticks=CLOCKS[clock], **options)
    assert len(list(read_video(path))) == 12


def test_joined_recordings_a_wrong_duration_and_a_phones_trailer_are_no_cut(tmp_path):
    parts = [write_video(tmp_path / "a.ts", NOISE, ticks=CLOCKS[clock]).read_bytes() for clock in ("late", "steady")]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert len(list(read_video(tmp_path / "joined.ts"))) == 24
    (tmp_path / "padded.ts").write_bytes(parts[0] + bytes(1000))
    assert len(list(read_video(tmp_path / "padded.ts"))) == 12
    path = write_video(tmp_path / "a.mkv", NOISE)
    assert b"00:00:00.480" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"00:00:00.480", b"00:09:00.480") + bytes(100))
    assert len(list(read_video(path))) == 12
    path = write_video(tmp_path / "a.mp4", NOISE)
    path.write_bytes(path.read_bytes() + b"a maker's own notes")
    assert len(list(read_video(path))) == 12


@pytest.mark.parametrize(("name", "options"), FILES)
@pytest.mark.parametrize("share", [0.71, 0.9])
def test_a_cut_recording_gives_its_frames_and_then_says_so(name, options, share, tmp_path):
    path, frames = write_video(tmp_path / name, NOISE, **options), []
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(SightdError, match=f"{name} is cut short after") as caught:
        frames.extend(read_video(path))
    assert caught.type is CutShortError
    assert frames
