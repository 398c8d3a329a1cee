import numpy as np
import pytest

from sightd.backends.native import pool, program

GUARD_BYTES = 256
# This is a NaN in fp16, and two of them are a NaN in fp32.
POISON = np.uint16(0x7FEF)


@pytest.fixture
def check_guards(monkeypatch):
    """Fills native memory with a NaN, and keeps guard bytes around every tensor and after the scratch.

    It yields a function that checks the programs that were compiled since its last call.
    """
    blocks, layouts = [], []

    def poisoned(count):
        blocks.append(np.full(count // 2 + GUARD_BYTES // 2, POISON))
        return blocks[-1].view(np.uint8)[:count]

    def spread_out(lifetimes):
        spans, end = [], 0
        for lifetime in lifetimes:
            start = -(-end // 4) * 4 + GUARD_BYTES
            spans.append((start, end := start + lifetime.size))
        layouts.append(spans)
        return [start for start, _ in spans], end

    def check():
        assert layouts
        for spans, arena, scratch in zip(layouts, blocks[::2], blocks[1::2], strict=True):
            for start, end in spans:
                arena[start // 2 : (end + 1) // 2] = POISON
            assert (arena == POISON).all(), "a kernel wrote outside its tensor"
            assert (scratch[-GUARD_BYTES // 2 :] == POISON).all(), "a kernel wrote past its scratch"
        blocks.clear()
        layouts.clear()

    monkeypatch.setattr(pool, "aligned_bytes", poisoned)
    monkeypatch.setattr(program, "plan_arena", spread_out)
    return check
