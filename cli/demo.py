import argparse
import signal
import statistics
import sys
from pathlib import Path

from sightd.cli.arguments import MODEL_HELP, Commands, add_command, bounded
from sightd.cli.printing import print_line, program_name
from sightd.core.messages import to_json


def register(commands: Commands) -> None:
    parser = add_command(commands, "demo", "run the daemon for a few seconds, and sum up what it saw", demo)
    parser.add_argument("source", nargs="?", help="a camera, video or picture (default: built-in photos)")
    parser.add_argument("--model", default="starter", help=MODEL_HELP)
    parser.add_argument(
        "--seconds",
        type=bounded(float, 0, 3600),
        default=10,
        help="how long to go on after the first frame (default: 10)",
    )
    parser.add_argument(
        "--picture", type=_picture_path, help="where to save the best frame, with its boxes (default: sightd-demo.jpg)"
    )


def _picture_path(text: str) -> Path:
    if Path(text).suffix.lower() not in (".jpg", ".jpeg", ".png", ".webp"):
        raise argparse.ArgumentTypeError(f"expected a name that ends in .jpg, .png or .webp, found {text!r}")
    return Path(text)


def demo(arguments: argparse.Namespace) -> int:
    from sightd.config.schema import EngineSettings
    from sightd.daemon.tools.demo import run_demo

    engine = EngineSettings(arguments.model, gpu_tuning=0)
    summary = run_demo(arguments.source, engine, arguments.seconds, arguments.picture)
    if not summary.ages_ms:
        print("sightd: stopped before the first frame", file=sys.stderr)
        return 128 + signal.SIGINT
    labels = dict(sorted(summary.labels.items(), key=lambda entry: -entry[1].frames))
    frames, age_ms = len(summary.ages_ms), round(statistics.median(summary.ages_ms))
    status = 1 if summary.failure else 0
    if arguments.json:
        result = {
            "model": summary.model,
            "backend": summary.backend,
            "frames": frames,
            "fps": summary.fps and round(summary.fps, 1),
            "age_ms": age_ms,
            "labels": {label: vars(seen) for label, seen in labels.items()},
            "picture": summary.picture and str(summary.picture),
        }
        print(to_json(result))
        return status

    print()
    for label, seen in labels.items():
        print_line(f"{label}: {_frames(seen.frames)}, best {seen.best:.2f}")
    if not labels:
        print("nothing was seen")
    rate = f" at {summary.fps:.1f} a second" if summary.fps else ""
    print_line(
        f"{summary.model} on the {summary.backend} backend: {_frames(frames)}{rate}, {age_ms} ms from capture to socket"
    )
    if summary.picture:
        print_line(f"the best frame, with its boxes: {summary.picture}")
    name = program_name()
    steps = {
        f"{name} demo /dev/video0": "your own camera; or picamera2:0, rtsp://..., a video, a picture",
        f"{name} init": "write sightd.yaml for your cameras",
        f"{name} run sightd.yaml": "run it for good",
        f"{name} watch": "in another terminal, see what it finds",
    }
    print("\nTry next:")
    for command, effect in steps.items():
        print_line(f"  {command:{max(map(len, steps))}}  # {effect}")
    return status


def _frames(count: int) -> str:
    return f"{count} frame{'' if count == 1 else 's'}"
