import pytest

from sightd.daemon.cameras.silence import SilenceTimer


@pytest.mark.parametrize(("frames", "due"), [([0, 3600, 3601], 3631), ([0, 60, 120], 270), ([0, 3600], 4200)])
def test_a_silence_is_measured_against_the_last_interval_and_is_reported_once(frames, due):
    timer = SilenceTimer()
    assert not timer.expires(1e9)
    for time in frames:
        timer.note_frame(time)
    assert [timer.expires(due + offset) for offset in (-1, 1, 2)] == [False, True, False]
