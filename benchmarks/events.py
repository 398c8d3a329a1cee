"""False, repeated and missed visits in clips with a truth file, as `sightd score` counts them, and in variations."""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.harness.report import print_heading, print_row
from benchmarks.harness.variations import VARIATIONS
from sightd.config.truth import read_truth
from sightd.daemon.tools.scoring import ClipScore, Scorer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth", type=Path)
    parser.add_argument("--models", nargs="+", default=["starter", "nanodet-plus-m-416"], metavar="MODEL")
    parser.add_argument("--closer-look", default="auto", metavar="MODEL", help="as in a configuration")
    parser.add_argument("--fps", nargs="+", type=float, default=[5, 2])
    parser.add_argument("--variations", nargs="+", choices=VARIATIONS, default=list(VARIATIONS))
    parser.add_argument("--without", nargs="+", default=[], metavar="STAGE", help="stages to switch off")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    clips = read_truth(arguments.truth)
    print_heading("model", "fps", "variation", "false", "repeated", "missed", "delay, s: median, 90%", "wrong in")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            config = Path(folder, "sightd.yaml")
            engine = {"model": model, "closer_look": arguments.closer_look, "threads": arguments.threads}
            pipeline = {"pipeline": dict.fromkeys(arguments.without, "off")}
            config.write_text(json.dumps(engine | pipeline | {"cameras": {"clip": {"source": str(clips[0].path)}}}))
            scorer = Scorer(config, clips)
        for variation in arguments.variations:
            for fps in arguments.fps:
                print_row([model, f"{fps:g}", variation, *summary(list(scorer.scores(fps, VARIATIONS[variation])))])


def summary(scores: list[ClipScore]) -> list[object]:
    faults = [sum(getattr(score, kind) for score in scores) for kind in ("false", "repeated", "missed")]
    delays = sorted(delay for score in scores for delay in score.delays) or [0.0]
    wrong = ", ".join(f"{Path(score.clip).stem} {score.wrong}" for score in scores if score.wrong)
    return [*faults, f"{statistics.median(delays):.1f}, {delays[len(delays) * 9 // 10]:.1f}", wrong]


if __name__ == "__main__":
    main()
