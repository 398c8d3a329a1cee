"""Runs under qemu: one frame between the two markers that count_instructions.c looks for. It prints its memory map."""

import os
import pickle
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness.runners import ENGINES

WARM_UP_SEED, COUNTED_SEED = 0, 1


def main(engine: str, job_file: str, outputs_file: str) -> None:
    job = pickle.loads(Path(job_file).read_bytes())
    run = ENGINES[engine].load(job)
    # The first frame also pays for symbol lookups and for filling memory pools.
    run(job.image(WARM_UP_SEED))
    image = job.image(COUNTED_SEED)
    os.getppid()
    outputs = run(image)
    os.getppid()
    np.savez(outputs_file, *(outputs[name] for name in job.outputs))
    print(Path("/proc/self/maps").read_text())


if __name__ == "__main__":
    main(*sys.argv[1:])
