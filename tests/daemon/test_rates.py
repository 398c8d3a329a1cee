from collections import Counter

from sightd.daemon.metrics.rates import RateMeter


def test_a_meter_tells_a_lasting_loss_from_a_restart():
    meter, counts = RateMeter(5), Counter()

    def run(seconds, analysed, lost):
        verdicts = []
        for _ in range(seconds):
            counts.update(now=1, analysed=analysed, lost=lost)
            meter.sample(**counts)
            verdicts.append(meter.is_behind)
        return verdicts

    assert not any(run(10, 5, 0) + run(3, 0, 5) + run(10, 5, 0))
    assert (run(10, 3, 2)[-1], meter.fps) == (True, 3)
    assert all(run(20, 14, 1)), "it does not flap at the edge"
    assert (run(10, 5, 0)[-1], meter.fps) == (False, 5)
