"""Trains the starter's network from scratch. Running the same command again resumes from its checkpoint."""

import argparse
import copy
import math
import signal
import threading
import time
from pathlib import Path

import torch
from torch import Tensor, nn

from training.augment import Strength, make_batch
from training.data import Dataset, add_data_arguments, dataset_from
from training.objective import TERMS, Objective
from training.pictures import Pictures, load_pictures

CHECKPOINT_VERSION = 1
_PEAK_RATE, _WEIGHT_DECAY = 4e-3, 0.07
_WARM_UP_STEPS = 500
_DECAY_SHARE = 0.7
_AVERAGE_OVER_STEPS = 2500
# The run ends on pictures more like those that a camera gives.
_STRONG, _GENTLE, _GENTLE_SHARE = (0.8, 0.35), (0.35, 0.0), 0.05
_REPORT_STEPS, _REPORT_SECONDS = 1000, 30


class Trainer:
    def __init__(self, dataset: Dataset, pictures: Pictures, batch: int, steps: int) -> None:
        self.step, self.steps = 0, steps
        self._labels, self._pictures, self._batch = dataset.labels, pictures, batch
        self._on_gpu = pictures.pixels.is_cuda
        self._strong, self._gentle = (
            Strength(*map(pictures.boxes.new_tensor, settings)) for settings in (_STRONG, _GENTLE)
        )
        self._objective = Objective(len(dataset.labels), dataset.label_of_category)
        self._objective.to(pictures.pixels.device, memory_format=torch.channels_last)
        self._average = copy.deepcopy(self._objective.network)
        self._parameters = list(self._objective.parameters())
        groups = [
            {
                "params": [parameter for parameter in self._parameters if parameter.ndim > 1],
                "weight_decay": _WEIGHT_DECAY,
            },
            {"params": [parameter for parameter in self._parameters if parameter.ndim == 1], "weight_decay": 0},
        ]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=self._on_gpu)
        self._average_values, self._network_values = _values(self._average), _values(self._objective.network)
        # The network is so small that launching its kernels one by one would take longer than running them.
        self._terms = torch.compile(self._objective, mode="reduce-overhead", disable=not self._on_gpu)
        self._make_batch = torch.compile(make_batch, dynamic=False, disable=not self._on_gpu)

    def advance(self) -> Tensor:
        left = 1 - self.step / self.steps
        for group in self._optimiser.param_groups:
            group["lr"] = _PEAK_RATE * min(1, (self.step + 1) / _WARM_UP_STEPS, 0.01 + left / _DECAY_SHARE)
        torch.compiler.cudagraph_mark_step_begin()
        strength = self._strong if left > _GENTLE_SHARE else self._gentle
        terms = self._terms(self._make_batch(self._pictures, self._batch, strength))
        report = terms.detach().clone()
        terms.sum().backward()
        nn.utils.clip_grad_norm_(self._parameters, 10)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self.step += 1
        torch._foreach_lerp_(
            self._average_values, self._network_values, 1 / min(1 + self.step / 10, _AVERAGE_OVER_STEPS)
        )
        return report

    def save(self, path: Path) -> None:
        state = {
            "version": CHECKPOINT_VERSION,
            "labels": self._labels,
            "step": self.step,
            "average": self._average.state_dict(),
            "objective": self._objective.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "random": torch.cuda.get_rng_state() if self._on_gpu else torch.get_rng_state(),
            "on_gpu": self._on_gpu,
        }
        partial = path.with_name(f"{path.name}.part")
        torch.save(state, partial)
        partial.replace(path)

    def restore(self, path: Path) -> None:
        state = read_checkpoint(path)
        if list(state["labels"].items()) != list(self._labels.items()):
            raise SystemExit(f"{path} was trained for the labels {state['labels']}; name another checkpoint")
        if len(state["objective"]["category_map.1.bias"]) != len(self._objective.category_map[1].bias):
            raise SystemExit(f"{path} was trained on data with other categories; name another checkpoint")
        self.step = state["step"]
        self._average.load_state_dict(state["average"])
        self._objective.load_state_dict(state["objective"])
        self._optimiser.load_state_dict(state["optimiser"])
        if state["on_gpu"] == self._on_gpu:
            (torch.cuda.set_rng_state if self._on_gpu else torch.set_rng_state)(state["random"])


def _values(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def read_checkpoint(path: Path) -> dict:
    try:
        state = torch.load(path, "cpu", weights_only=True)
    except Exception as cause:  # torch raises whatever its zip and pickle readers meet
        raise SystemExit(f"{path} is not a checkpoint: {str(cause).splitlines()[:1]}") from None
    if not isinstance(state, dict) or state.get("version") != CHECKPOINT_VERSION:
        raise SystemExit(f"{path} is not a checkpoint of version {CHECKPOINT_VERSION}")
    return state


def train(trainer: Trainer, checkpoint: Path, deadline: float) -> None:
    """Ctrl-C and SIGTERM, like the deadline, finish the step and save."""
    interrupted = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: interrupted.set())

    def should_continue() -> bool:
        return trainer.step < trainer.steps and time.monotonic() < deadline and not interrupted.is_set()

    while should_continue():
        started, reports = time.monotonic(), [trainer.advance()]
        while should_continue() and trainer.step % _REPORT_STEPS and time.monotonic() < started + _REPORT_SECONDS:
            reports.append(trainer.advance())
        means = torch.stack(reports).mean(0).tolist()
        if not all(map(math.isfinite, means)):
            raise SystemExit(f"the loss is not finite by step {trainer.step}; {checkpoint} is left as it was")
        trainer.save(checkpoint)
        terms = ", ".join(f"{name} {mean:.3f}" for name, mean in zip(TERMS, means, strict=True))
        rate = len(reports) / (time.monotonic() - started)
        print(f"step {trainer.step} of {trainer.steps}, {rate:.1f} a second: {terms}", flush=True)


def main() -> None:
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_arguments(parser)
    parser.add_argument("--checkpoint", type=Path, required=True, help="saved as the run goes; resumed if it exists")
    parser.add_argument("--steps", type=int, default=66_000)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--side", type=int, default=256, help="pictures are held on the device at this size")
    parser.add_argument("--stop-after", type=float, default=math.inf, metavar="SECONDS", help="save and stop early")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if min(arguments.steps, arguments.batch, arguments.side) < 1:
        parser.error("--steps, --batch and --side must be at least 1")

    torch.manual_seed(arguments.seed)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    dataset, device = dataset_from(arguments), torch.device("cuda" if torch.cuda.is_available() else "cpu")
    trainer = Trainer(dataset, load_pictures(dataset, arguments.side, device), arguments.batch, arguments.steps)
    arguments.checkpoint.parent.mkdir(parents=True, exist_ok=True)
    if arguments.checkpoint.exists():
        trainer.restore(arguments.checkpoint)
    print(f"{len(dataset.examples)} pictures on {device}, from step {trainer.step}", flush=True)
    train(trainer, arguments.checkpoint, started + arguments.stop_after)


if __name__ == "__main__":
    main()
