import argparse
import logging
import os
from pathlib import Path

from sightd.cli.arguments import (
    MODEL_HELP,
    Commands,
    add_command,
    add_engine_arguments,
    bounded,
    engine_options,
    size_or_fit,
)
from sightd.cli.printing import describe_detections, print_line
from sightd.core.errors import SourceError
from sightd.core.messages import to_json

log = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    parser = add_command(commands, "detect", "find objects in pictures, folders of pictures and videos", detect)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--model", default="starter", help=MODEL_HELP)
    parser.add_argument("--threshold", type=bounded(float, 0, 1), default=0.4, help="the least score (default: 0.4)")
    parser.add_argument("--size", type=size_or_fit, help="the network's input: WIDTHxHEIGHT, or fit")
    parser.add_argument("--draw", type=Path, metavar="DIR", help="write each file there, with its boxes")
    add_engine_arguments(parser)


def detect(arguments: argparse.Namespace) -> int:
    """A file that cannot be read is reported, and the others still run."""
    from sightd.imaging.pictures import is_picture, list_pictures
    from sightd.models.cards.resolve import resolve_card
    from sightd.models.file_detection import FileDetection
    from sightd.models.frame_detector import FrameDetector

    status = 0
    paths: list[Path] = []
    for path in arguments.files:
        try:
            paths += list_pictures(path) if os.path.isdir(path) else [path]
        except SourceError as error:
            log.error("%s", error)
            status = 1

    card, options = resolve_card(arguments.model), engine_options(arguments)
    detector = FrameDetector(card, arguments.size, arguments.backend, options)
    detection = FileDetection(detector, arguments.threshold, arguments.draw, paths)
    for path in paths:
        try:
            for message in detection.messages(path):
                if arguments.json:
                    print(to_json(message))
                else:
                    frame = "" if is_picture(path) else f" frame {message['frame']}"
                    print_line(f"{path}{frame}: {describe_detections(message)}")
        except SourceError as error:
            log.error("%s", error)
            status = 1
    return status
