"""A pytest plugin that runs a seeded sample of a test's cases, so that a slow rig keeps its time as the suite grows."""

import hashlib
from collections import defaultdict

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--at-most",
        action="append",
        default=[],
        metavar="PREFIX=COUNT",
        help="run only so many cases of each test whose name starts so",
    )
    parser.addoption("--sample-seed", default="")


# After -k, so that the cases which it drops take no place in the sample.
@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    limits = [limit.split("=") for limit in config.getoption("--at-most")]
    seed = config.getoption("--sample-seed")
    by_test = defaultdict(list)
    # Ranked by a hash, so that new cases leave most of the sample as it was.
    for item in sorted(items, key=lambda test: hashlib.sha256(f"{seed} {test.nodeid}".encode()).digest()):
        by_test[item.path, item.originalname].append(item)
    dropped = set()
    for (_, test), cases in by_test.items():
        for prefix, count in limits:
            if test.startswith(prefix):
                dropped.update(cases[int(count) :])
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]
