"""One run of training: its schedule, its step and its state."""

import copy
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from training.augment import Strength, make_batch
from training.checkpoint import State, write_checkpoint
from training.data import Dataset
from training.layers import Unit
from training.muon import Muon
from training.network import Network
from training.network_v1 import NetworkV1
from training.objective import Objective
from training.pictures import Pictures
from training.teacher import Teacher

_PEAK_RATE, _BACKBONE_RATE_SHARE, _WEIGHT_DECAY = 2.5e-3, 0.45, 0.05
_WARM_UP_STEPS = 300
_DECAY_SHARE = 0.8
_AVERAGE_OVER_STEPS = 1000
# The run ends on pictures more like those that a camera gives.
_STRONG, _GENTLE, _GENTLE_SHARE = (0.65, 0.25), (0.45, 0.05), 0.1


class Trainer:
    def __init__(
        self,
        network: Network | NetworkV1,
        dataset: Dataset,
        pictures: Pictures,
        teacher: Teacher | None,
        batch: int,
        steps: int,
    ) -> None:
        self.step, self.steps = 0, steps
        self._dataset, self._pictures, self._batch = dataset, pictures, batch
        device, self._on_gpu = pictures.pixels.device, pictures.pixels.is_cuda
        self._strength = Strength(*map(pictures.boxes.new_tensor, _STRONG))
        self.objective = Objective(network, dataset).to(device, memory_format=torch.channels_last)
        self._average = copy.deepcopy(network)
        self._optimisers = _optimisers(self.objective, device)
        if teacher:
            teacher.to(device, memory_format=torch.channels_last)
            teacher.layers.to(torch.float16 if self._on_gpu else torch.float32)
        self._teacher = torch.compile(teacher, dynamic=False) if teacher and self._on_gpu else teacher
        self._terms = torch.compile(self.objective, dynamic=False) if self._on_gpu else self.objective
        self._learn = _Recorded(self._learn_from_batch) if self._on_gpu else self._learn_from_batch
        self._average_values, self._network_values = _values(self._average), _values(network)

    def advance(self) -> Tensor:
        left = 1 - self.step / self.steps
        rate = _PEAK_RATE * min(1, (self.step + 1) / _WARM_UP_STEPS, 0.01 + left / _DECAY_SHARE)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"].fill_(rate * group["share"])
        for setting, value in zip(self._strength, _STRONG if left > _GENTLE_SHARE else _GENTLE, strict=True):
            setting.fill_(value)
        terms = self._learn().clone()
        self.step += 1
        newest_share = 1 / min(1 + self.step / 10, _AVERAGE_OVER_STEPS)
        torch._foreach_lerp_(self._average_values, self._network_values, newest_share)
        return terms

    def _learn_from_batch(self) -> Tensor:
        with torch.no_grad():
            batch = make_batch(self._pictures, self._batch, self._strength)
            soft = None if self._teacher is None else self._teacher(batch.clean)
        self.objective.zero_grad()
        terms = self._terms(batch, soft)
        terms.sum().backward()
        nn.utils.clip_grad_norm_(self.objective.parameters(), 10)
        for optimiser in self._optimisers:
            optimiser.step()
        return terms.detach()

    def save(self, path: Path) -> None:
        state = {
            "labels": self._dataset.labels,
            "classes": self._dataset.classes[: self._average.classes],
            "network": type(self._average).__name__,
            "step": self.step,
            "average": self._average.state_dict(),
            "objective": self.objective.state_dict(),
            "optimisers": [optimiser.state_dict()["state"] for optimiser in self._optimisers],
            "random": torch.cuda.get_rng_state() if self._on_gpu else torch.get_rng_state(),
            "on_gpu": self._on_gpu,
        }
        write_checkpoint(path, state)

    def resume(self, state: State) -> None:
        self.step = state["step"]
        self._average.load_state_dict(state["average"])
        self.objective.load_state_dict(state["objective"])
        for optimiser, moments in zip(self._optimisers, state["optimisers"], strict=False):
            optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
        if state["on_gpu"] == self._on_gpu:
            (torch.cuda.set_rng_state if self._on_gpu else torch.set_rng_state)(state["random"])


def _values(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def _optimisers(objective: Objective, device: torch.device) -> list[torch.optim.Optimizer]:
    """Muon trains the dense layers inside the network, and AdamW the rest."""
    convolutions = [module.conv for module in objective.modules() if isinstance(module, Unit)]
    dense = {conv.weight for conv in convolutions[1:] if conv.groups == 1}
    members: dict[tuple[bool, float, float], list[Tensor]] = {}
    for name, parameter in objective.named_parameters():
        share = _BACKBONE_RATE_SHARE if ".backbone." in name else 1
        members.setdefault((parameter in dense, share, _WEIGHT_DECAY * (parameter.ndim > 1)), []).append(parameter)
    groups: dict[bool, list[State]] = {True: [], False: []}
    for (is_dense, share, decay), parameters in members.items():
        rate = torch.zeros((), device=device)
        groups[is_dense].append({"params": parameters, "lr": rate, "share": share, "weight_decay": decay})
    on_gpu = device.type == "cuda"
    return [Muon(groups[True]), torch.optim.AdamW(groups[False], betas=(0.9, 0.99), fused=on_gpu, capturable=on_gpu)]


class _Recorded:
    """Replays a step as one CUDA graph, since launching its small kernels takes longer than running them."""

    def __init__(self, step: Callable[[], Tensor]) -> None:
        self._step, self._calls = step, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self) -> Tensor:
        self._calls += 1
        # The first calls compile, tune and allocate, which a recording may not do.
        if self._calls <= 3:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                result = self._step()
            torch.cuda.synchronize()
            return result
        if self._calls == 4:
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._result = self._step()
        self._graph.replay()
        return self._result
