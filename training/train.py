"""Trains the starter's network. Running the same command again resumes from its checkpoint."""

import argparse
import math
import signal
import threading
import time
from pathlib import Path

import torch

from training.checkpoint import State, averaged_network, read_checkpoint
from training.data import Dataset, add_data_arguments, dataset_from
from training.network import Network, load_backbone
from training.objective import TERMS
from training.pictures import load_pictures, with_rendered_cars
from training.teacher import Teacher
from training.trainer import Trainer

_REPORT_STEPS, _REPORT_SECONDS = 1000, 30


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
        terms = ", ".join(f"{name} {mean:.3f}" for name, mean in zip(TERMS, means, strict=False))
        rate = len(reports) / (time.monotonic() - started)
        print(f"step {trainer.step} of {trainer.steps}, {rate:.1f} a second: {terms}", flush=True)


def _read_with_dataset(path: Path, arguments: argparse.Namespace) -> tuple[State, Dataset]:
    state = read_checkpoint(path)
    dataset = dataset_from(arguments, state["labels"])
    if list(state["labels"].items()) != list(dataset.labels.items()):
        raise SystemExit(f"{path} was trained for the labels {state['labels']}; leave out --label")
    if state["classes"] != dataset.classes[: len(state["classes"])]:
        raise SystemExit(f"{path} was trained on data with other categories; name another checkpoint")
    return state, dataset


def prepare(arguments: argparse.Namespace) -> Trainer:
    torch.manual_seed(arguments.seed)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    resuming = arguments.checkpoint.exists()
    earlier = arguments.checkpoint if resuming else arguments.start_from
    state, dataset = _read_with_dataset(earlier, arguments) if earlier else (None, dataset_from(arguments))
    network = averaged_network(state) if state else Network(len(dataset.classes))
    if arguments.backbone and not state:
        load_backbone(network, arguments.backbone)
    if arguments.teacher and not isinstance(network, Network):
        raise SystemExit(f"{earlier} holds the network of version 1, which cannot learn from --teacher")
    teacher = Teacher(arguments.teacher, dataset.classes[: network.classes]) if arguments.teacher else None

    pictures = load_pictures(dataset, arguments.side, device)
    if arguments.rendered_cars > 0:
        pictures = with_rendered_cars(pictures, dataset, arguments.rendered_cars)
    trainer = Trainer(network, dataset, pictures, teacher, arguments.batch, arguments.steps)
    if state and resuming:
        trainer.resume(state)
    elif state:
        trainer.objective.load_state_dict(state["objective"])
    print(f"{len(pictures.pixels)} pictures on {device}, from step {trainer.step}", flush=True)
    return trainer


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_arguments(parser)
    parser.add_argument("--checkpoint", type=Path, required=True, help="saved as the run goes; resumed if it exists")
    parser.add_argument("--teacher", type=Path, metavar="PARAM", help="nanodet-plus-m-416.param, to learn from")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--backbone", type=Path, metavar="SAFETENSORS", help="timm's mobilenetv4_conv_small")
    start.add_argument("--start-from", type=Path, metavar="CHECKPOINT", help="start with another run's weights")
    parser.add_argument("--rendered-cars", type=int, default=0, metavar="COUNT", help="add pictures of cars from above")
    parser.add_argument("--steps", type=int, default=66_000)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--side", type=int, default=256, help="pictures are held on the device at this size")
    parser.add_argument("--stop-after", type=float, default=math.inf, metavar="SECONDS", help="save and stop early")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if min(arguments.steps, arguments.batch, arguments.side) < 1:
        parser.error("--steps, --batch and --side must be at least 1")
    return arguments


def main() -> None:
    started, arguments = time.monotonic(), parse_arguments()
    arguments.checkpoint.parent.mkdir(parents=True, exist_ok=True)
    train(prepare(arguments), arguments.checkpoint, started + arguments.stop_after)


if __name__ == "__main__":
    main()
