"""A painted street with sensor noise, and a detector that sees what is put in it."""

from dataclasses import replace

import numpy as np

from sightd.imaging.frames import frame_from_rgb
from tests.support.stages.pipeline import found, pipeline_of, show

WIDTH, HEIGHT, PARKED_X = 240, 96, 90
NOISE = np.random.default_rng(0).integers(-3, 4, (7, HEIGHT, WIDTH, 1), np.int16)


def blocks(seed, width, height, side, tint):
    levels = np.random.default_rng(seed).uniform(0.2, 1, (height // side, width // side, 1))
    return (levels.repeat(side, 0).repeat(side, 1) * tint).astype(np.int16)


STREET = blocks(1, WIDTH, HEIGHT, 8, (120, 130, 120))
CAR, OTHER_CAR, VAN = (
    blocks(2, 60, 30, 10, (230, 60, 60)),
    blocks(3, 60, 30, 10, (60, 80, 230)),
    blocks(4, 84, 48, 12, (240,) * 3),
)
LIGHTS = {
    "same": lambda picture: picture,
    "dusk": lambda picture: picture // 4 + 5,
    "infrared": lambda picture: picture[..., :1].repeat(3, 2),
    "inverted": lambda picture: 250 - picture[..., :1].repeat(3, 2),
}
DARK = "dark"


class Street:
    """The detector gives the box of what is in view of each thing, if that is most of it."""

    def __init__(self, *stages, **rules):
        self.closer = []
        """What the closer look finds, or None if the engine has no time."""
        self.looks = 0
        self.pipeline, self.count, self.events = pipeline_of(*stages or ["track"], "visits", **rules), 0, []

    def show(self, things, light="same", blind_to=(), label="car", ground=STREET, score=0.8):
        picture, owners = ground.copy(), np.full(WIDTH, -1)
        for number, (paint, x) in enumerate(things):
            left, right = np.clip([x, x + paint.shape[1]], 0, WIDTH)
            picture[70 - len(paint) : 70, left:right] = paint[:, left - x : right - x]
            owners[left:right] = number
        boxes = []
        for number, (paint, _) in enumerate(things):
            columns = np.flatnonzero(owners == number)
            if len(columns) > 0.4 * paint.shape[1] and not any(paint is missed for missed in blind_to):
                boxes.append(found((columns[0], 70 - len(paint), columns[-1] + 1, 70), label, score))
        lit = picture // 100 + 4 if light == DARK else LIGHTS[light](picture)
        frame = frame_from_rgb((lit + NOISE[self.count % 7]).astype(np.uint8))
        outcome = show(self.pipeline, self.count / 2, boxes, frame, self._look_closer)
        self.count += 1
        self.events += outcome.events
        return outcome.scene

    def _look_closer(self):
        self.looks += 1
        return self.closer

    def starts(self, field="track"):
        return [event[field] for event in self.events if event["phase"] == "start"]

    def reload(self, **changes):
        self.events += self.pipeline.reload(replace(self.pipeline.rules, **changes))

    def wait(self, seconds, things, **how):
        scene = None
        for _ in range(2 * seconds):
            scene = self.show(things, **how)
        return scene

    def park(self, seconds=30):
        for x in (-30, 10, 45, 70, 85):
            self.show([(CAR, x)])
        self.wait(seconds, [(CAR, PARKED_X)])
        return self

    def find_parked(self, seconds=30):
        """The street under the car has never been seen."""
        self.wait(seconds, [(CAR, PARKED_X)])
        return self

    def drive_off(self, **how):
        for x in (94, 105, 125, 155, 195):
            self.show([(CAR, x)], **how)
        self.wait(3, [], **how)

    def phases(self, track=1):
        return [event["phase"] for event in self.events if event["track"] == track and event["phase"] != "update"]

    def assert_leaves_once(self, visits=1, **how):
        assert self.phases() == ["start"]
        assert [sighting.track.id for sighting in self.wait(1, [(CAR, PARKED_X)], **how).sightings] == [1]
        self.drive_off(**how)
        assert self.phases() == ["start", "end"]
        assert sum(event["phase"] == "start" for event in self.events) == visits
