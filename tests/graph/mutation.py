"""Damages model files at random and loads each, under a cap on memory and on each one's processor time.

Run as a program, so that a crash or a cap ends only this process: FOLDER FIRST_SEED LAST_SEED.
"""

import random
import re
import resource
import signal
import sys
from collections import Counter
from pathlib import Path

import numpy as np

import sightd
from tests.backends.layer_cases import LAYER_CASES
from tests.backends.random_scripts import random_script
from tests.support.engine.darknet import CFG, write_darknet_weights

MAX_BYTES = 2 << 30
MAX_SECONDS = 30
PIECES = (
    b"",
    b"0",
    b"1",
    b"2",
    b"7",
    b"-",
    b"-233",
    b"99999",
    b",",
    b".",
    b"=",
    b" ",
    b"\n",
    b"e9",
    b"\xff",
    b"\0",
    b"(",
)
NUMBERS = b"0 1 2 3 4 5 -1 -2 -233 -234 64 101 1024 65536 2147483647 0.5 -0.5 1e-30 1e30"


def damage_text(text, chance):
    kind, at = chance.random(), chance.randrange(len(text))
    if kind < 0.25:
        return text[:at] + chance.choice(PIECES) + text[at + chance.randint(0, 2) :]
    if kind < 0.7 and (values := list(re.finditer(rb"(?<=[=,])-?[0-9.]+", text))):
        start, end = chance.choice(values).span()
        return text[:start] + chance.choice(NUMBERS.split()) + text[end:]
    end = text.find(b"\n", at)
    return b"%s %d=%s%s" % (text[:end], chance.randrange(22), chance.choice(NUMBERS.split()), text[end:])


def damage_weights(weights, chance):
    at = chance.randrange(len(weights) + 1) // 4 * 4
    return (
        weights[:at] + chance.choice([chance.randbytes(4), b"", b"\0\0\x80\x7f", b"\x38\x4b\x0d\0"]) + weights[at + 4 :]
    )


def original(folder, chance):
    kind = chance.random()
    if kind < 0.15:
        (folder / "net.cfg").write_text(CFG)
        return folder / "net.cfg", write_darknet_weights(folder / "net.cfg", folder / "net.weights")
    return (random_script(chance.randrange(1000)) if kind < 0.3 else chance.choice([*LAYER_CASES.values()])).write(
        folder
    )


def outcomes(folder, seed):
    chance = random.Random(seed)
    graph, weights = original(folder, chance)
    text, values = graph.read_bytes(), weights.read_bytes()
    for _ in range(10):
        hits_weights, damaged = chance.random() < 0.15, text
        for _ in range(0 if hits_weights else chance.randint(1, 2)):
            damaged = damage_text(damaged, chance)
        graph.write_bytes(damaged)
        weights.write_bytes(damage_weights(values, chance) if hits_weights else values)
        signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
        try:
            network = sightd.load_network(graph, weights, backend=chance.choice(["auto", "auto", "numpy"]), threads=1)
            network.run(np.ones(network._input_shape, np.float32))
            yield "ran"
        except sightd.SightdError:
            yield "refused"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
    folder, first, last = sys.argv[1:]
    print(dict(Counter(outcome for seed in range(int(first), int(last)) for outcome in outcomes(Path(folder), seed))))
