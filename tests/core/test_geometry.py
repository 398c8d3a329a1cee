import itertools
import math
import random

import numpy as np
import pytest
import yaml
from PIL import Image, ImageDraw

from sightd.core.geometry import MAX_POLYGON_POINTS, Area, anchor_of, polygon_problem, segment_problem

SQUARE = [(0.2, 0.2), (0.8, 0.2), (0.8, 0.8), (0.2, 0.8)]
HORSESHOE = [(0.1, 0.1), (0.3, 0.1), (0.3, 0.7), (0.7, 0.7), (0.7, 0.1), (0.9, 0.1), (0.9, 0.9), (0.1, 0.9)]


def circle(count):
    return [
        (0.5 + 0.4 * math.cos(math.tau * i / count), 0.5 + 0.4 * math.sin(math.tau * i / count)) for i in range(count)
    ]


def suggested(problem):
    return [tuple(point) for point in yaml.load(problem.partition("such as ")[2], yaml.SafeLoader)]


@pytest.mark.parametrize(
    "points",
    [
        SQUARE[:3],
        SQUARE[::-1],
        HORSESHOE,
        [*SQUARE, SQUARE[0]],
        [SQUARE[0], *SQUARE],
        [(0, 0), (0.3, 0), (0.6, 0), (0.8, 0), (1, 0), (1, 1), (0, 1)],
        circle(MAX_POLYGON_POINTS),
    ],
)
def test_sound_polygons_are_accepted(points):
    assert polygon_problem(points) is None
    assert Area(points).core_depth > 0


@pytest.mark.parametrize(
    ("points", "words"),
    [
        ([], "at least three different points and has 0"),
        ([*SQUARE[:2], SQUARE[0]], "at least three different points and has 2"),
        ([(0.1, 0.3), (0.2, 0.6), (0.3, 0.9)], "no area"),
        ([(0, 0), (640, 0), (640, 480)], "divide x by the frame's width and y by its height"),
        ([(0, 0), (1e308, 0), (-1e308, 1)], "pixels"),
        ([(0, 0), (1, 0), (-0.1, 1)], "[-0.1, 1] has a negative number"),
        (circle(MAX_POLYGON_POINTS + 1), "at most 64"),
        ([(0, 0), (1, 1), (1, 0), (0, 1)], "the edge from [0, 0] to [1, 1] meets the edge from [1, 0] to [0, 1]"),
        ([(0, 0), (1, 0), (1, 1), (0.5, 0), (0, 1)], "crosses itself"),
        ([(0, 0), (1, 0), (0.5, 0), (0.5, 1)], "crosses itself"),
        ([(0, 0), (0.5, 0.5), (1, 0), (1, 1), (0.5, 0.5), (0, 1)], "crosses itself"),
    ],
)
def test_a_faulty_polygon_is_named(points, words):
    assert words in polygon_problem(points)


def test_of_all_orders_of_a_convex_shape_only_those_around_it_pass():
    first, *rest = circle(6)
    accepted = [list(order) for order in itertools.permutations(rest) if not polygon_problem([first, *order])]
    assert accepted == [rest, rest[::-1]]


def test_the_suggested_order_can_be_pasted():
    rng, tangled = random.Random(1), 0
    for count, grid in [(4, 2), (6, 2), (9, 4), (12, 100)] * 25 + [(64, 10), (64, 1000)]:
        points = [(rng.randint(0, grid) / grid, rng.randint(0, grid) / grid) for _ in range(count)]
        if "crosses itself" in (problem := polygon_problem(points) or ""):
            tangled += 1
            assert polygon_problem(suggested(problem)) is None
            assert set(suggested(problem)) == set(points)
    assert tangled > 70


def test_the_suggestion_keeps_a_hollow_shape_and_tiny_numbers():
    swapped = [HORSESHOE[1], HORSESHOE[0], *HORSESHOE[2:]]
    assert not Area(suggested(polygon_problem(swapped))).contains((0.5, 0.4))
    assert (0.00001, 0) in suggested(polygon_problem([(0.00001, 0), (1, 1), (1, 0), (0, 1)]))


@pytest.mark.parametrize(
    ("points", "words"),
    [
        ([(0, 0)], "exactly two points and has 1"),
        (SQUARE, "exactly two points and has 4"),
        ([(0.5, 0.5), (0.5, 0.5)], "the same"),
        ([(320, 0), (320, 480)], "pixels"),
        ([(0.5, -1), (0.5, 1)], "negative"),
    ],
)
def test_a_faulty_segment_is_named(points, words):
    assert words in segment_problem(points)
    assert segment_problem([(0.5, 0), (0.5, 1)]) is None


@pytest.mark.parametrize("points", [HORSESHOE, circle(7), [(0.1, 0.5), (0.5, 0.1), (0.9, 0.5), (0.5, 0.3)]])
def test_inside_and_distance_agree_with_a_drawn_polygon(points):
    side, area = 400, Area(points)
    picture = Image.new("1", (side, side))
    ImageDraw.Draw(picture).polygon([(x * side, y * side) for x, y in points], fill=1)
    filled = np.asarray(picture)
    outline = np.concatenate([np.linspace(a, b, 400) for a, b in itertools.pairwise([*points, points[0]])])
    for x, y in itertools.product(range(0, side, 20), repeat=2):
        point = x / side, y / side
        distance = np.hypot(*(outline - point).T).min()
        assert area.distance_to_edge(point) == pytest.approx(distance, abs=0.002)
        assert distance < 0.005 or area.contains(point) == filled[y, x]


@pytest.mark.parametrize("reach", [1, 0.998])
def test_a_clipped_box_is_deep_in_a_polygon_that_reaches_the_edge(reach):
    area, foot = (
        Area([(0.2, 0.5), (0.8, 0.5), (0.8, reach), (0.2, reach)]),
        anchor_of((40, 0, 60, 50), "bottom", (100, 50)),
    )
    assert area.contains(foot)
    assert area.distance_to_edge(foot) == pytest.approx(0.3)


def test_a_path_through_a_polygon():
    assert Area(SQUARE).passage((0, 0.5), (1, 0.5), 0.1) == pytest.approx((0.2, 0.8))
    assert Area(SQUARE).passage((0, 0), (1, 1), 0.1) == pytest.approx((0.2, 0.8))
    assert Area(SQUARE).passage((0, 0.25), (1, 0.25), 0.1) is None
    assert Area(HORSESHOE).passage((0.35, 0.4), (0.65, 0.4), 0.01) is None
