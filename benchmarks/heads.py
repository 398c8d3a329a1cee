"""The time from a network's outputs to its detections: head, suppression and the way back to the picture."""

import argparse
import statistics
import time
from pathlib import Path

from sightd.backends.options import compile_options
from sightd.backends.registry import compile_graph
from sightd.graph.shapes import with_size
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.letterbox import place
from sightd.imaging.pictures import is_picture, read_picture
from sightd.imaging.tensor import TensorMaker
from sightd.models.cards.resolve import open_graph, resolve_card
from sightd.models.frame_detector import make_head
from sightd.models.postprocess import postprocess

MODELS = ("starter", "yolov3-tiny", "yolo-fastest-1.1-xl", "fastestdet", "nanodet-plus-m-416", "yolox-nano")
THRESHOLD = 0.4
EVERY_CELL = 0.0


def measure(model: str, pictures: list[Path], rounds: int) -> tuple[str, dict[float, list[float]]]:
    """The head's name, and by threshold each picture's milliseconds, which are the least of its rounds.

    The network runs before each timing, so that the caches are as a real frame finds them.
    """
    card = resolve_card(model)
    graph = with_size(open_graph(card), card.size)
    program, head = compile_graph(graph, "auto", compile_options(1)), make_head(card, graph)
    times: dict[float, list[float]] = {THRESHOLD: [], EVERY_CELL: []}
    for path in pictures:
        frame = frame_from_rgb(read_picture(path))
        placement = place(frame.format.upright_size, card.size, card.preprocessing.resize)
        image = TensorMaker(card.preprocessing, placement).make(frame)
        for threshold, results in times.items():
            seconds = []
            for _ in range(rounds if threshold else 1):
                outputs = program.run(image)
                started = time.thread_time()
                postprocess(head.decode(outputs, threshold), placement, card)
                seconds.append(time.thread_time() - started)
            results.append(1000 * min(seconds))
    return card.head, times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, help="a folder of photos")
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--rounds", type=int, default=2, choices=range(1, 10), metavar="1..9")
    arguments = parser.parse_args()
    pictures = sorted(filter(is_picture, arguments.pictures.glob("*")))
    if not pictures:
        parser.error(f"{arguments.pictures} holds no pictures")
    print(f"| model | head | median ms at {THRESHOLD} | slowest picture | median ms when every cell fires |")
    print("|---|---|---|---|---|")
    for model in arguments.models:
        head, times = measure(model, pictures, arguments.rounds)
        figures = statistics.median(times[THRESHOLD]), max(times[THRESHOLD]), statistics.median(times[EVERY_CELL])
        print("|", " | ".join([Path(model).name, head, *(f"{figure:.2f}" for figure in figures)]), "|", flush=True)


if __name__ == "__main__":
    main()
