"""Reads and writes a run's state."""

from pathlib import Path
from typing import Any

import torch

from sightd.core.files import write_atomically
from training.network import Network
from training.network_v1 import NetworkV1

VERSION = 2
State = dict[str, Any]


def write_checkpoint(path: Path, state: State) -> None:
    with write_atomically(path) as file:
        torch.save({"version": VERSION, **state}, file)


def read_checkpoint(path: Path) -> State:
    try:
        state = torch.load(path, "cpu", weights_only=True)
    except Exception as cause:  # torch raises whatever its zip and pickle readers meet
        raise SystemExit(f"{path} is not a checkpoint: {str(cause).splitlines()[:1]}") from None
    if not isinstance(state, dict) or state.get("version") not in (1, VERSION):
        raise SystemExit(f"{path} is not a checkpoint of version 1 or {VERSION}")
    return _from_version_1(state) if state["version"] == 1 else state


def _from_version_1(state: State) -> State:
    """Keeps the network, its average and the step. The optimisers gather their momentum afresh."""
    network = {name: values for name, values in state["objective"].items() if name.startswith("network.")}
    classes = list(state["labels"].values())
    return {**state, "network": NetworkV1.__name__, "classes": classes, "objective": network, "optimisers": []}


def averaged_network(state: State) -> Network | NetworkV1:
    network = (NetworkV1 if state["network"] == NetworkV1.__name__ else Network)(len(state["classes"]))
    network.load_state_dict(state["average"])
    return network
