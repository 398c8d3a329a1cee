from types import SimpleNamespace

from sightd.core import throttle
from sightd.core.backoff import Backoff
from sightd.core.throttle import Throttle


def test_tokens_come_back_with_time_but_do_not_pile_up(monkeypatch):
    times = iter([0, 0, 0, 9, 11, 11, 1000, 1000, 1000])
    monkeypatch.setattr(throttle, "time", SimpleNamespace(monotonic=lambda: next(times)))
    log = Throttle(2, every=10)
    assert [log.allow() for _ in range(9)] == [True, True, False, False, True, False, True, True, False]


def test_each_key_has_its_own_tokens_but_endless_keys_share_theirs():
    log = Throttle()
    assert [log.allow(key) for key in "abab"] == [True, True, False, False]
    assert sum(log.allow(number) for number in range(10_000)) < 100


def test_pauses_double_up_to_their_maximum_until_a_reset():
    backoff = Backoff(1, 5)
    pauses = [backoff.next_pause() for _ in range(5)]
    backoff.reset()
    for pause, nominal in zip([*pauses, backoff.next_pause()], (1, 2, 4, 5, 5, 1), strict=True):
        assert 0.75 * nominal <= pause <= nominal
