from sightd.imaging import video
from sightd.plugins.sources.playback import PlaybackOptions
from sightd.plugins.sources.video import VideoSource
from tests.support.toy import scene, write_video


def test_only_a_frame_that_is_wanted_is_converted(tmp_path, monkeypatch):
    converted, convert = [], video.frame_from_av
    monkeypatch.setattr(video, "frame_from_av", lambda decoded, _: converted.append(decoded) or convert(decoded))
    path = write_video(tmp_path / "deep.mkv", [scene()] * 4, rate=100, codec="ffv1", pixels="yuv420p10le")
    offers = VideoSource(str(path), PlaybackOptions()).frames()
    assert next(offers).make().format.pixels == "rgb24"
    assert (len(list(offers)), len(converted)) == (3, 1)
