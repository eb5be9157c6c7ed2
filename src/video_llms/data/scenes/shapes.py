"""Scenes of drifting shapes."""

import random
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

from PIL import Image

from .base import COLOURS, DIRECTIONS, NUM_FRAMES, OUTLINES, Scene, draw_shape, question_rows

COUNTS = {2: "two", 3: "three", 4: "four"}
# As shares of the frame's side.
RADIUS = 0.08
LARGEST_RADIUS = 0.15
TRAVEL = 0.35
# The part of the clip in which each shape is visible, from the first shape to the fourth.
VISIBLE_PARTS = ((0, 0.5), (0.5, 1), (0, 1), (0, 1))


@dataclass(frozen=True)
class Shape:
    """`x` and `y` are the middle of its path. `shown` is the part of the clip, from 0 to 1, in which it can be seen."""

    outline: str
    colour: str
    radius: float
    x: float
    y: float
    shown: tuple[float, float]

    def overlaps(self, other: Shape) -> bool:
        return max(abs(self.x - other.x), abs(self.y - other.y)) < self.radius + other.radius


@dataclass(frozen=True)
class ShapeScene(Scene):
    """Two to four shapes drift one way. Halfway through, the first vanishes and the second appears.

    A scene played backwards is as likely as one played forwards, so only the order of the frames can tell left from
    right, or the first shape from the second.
    """

    shapes: tuple[Shape, ...]
    direction: str

    @classmethod
    def random(cls, rng: random.Random) -> Self:
        count = rng.choice(list(COUNTS))
        direction = rng.choice(list(DIRECTIONS))
        colours = rng.sample(list(COLOURS), count)
        largest = rng.randrange(count)
        step_x, step_y = DIRECTIONS[direction]
        # Place the shapes at random until none overlap.
        while True:
            shapes = []
            for index, (colour, shown) in enumerate(zip(colours, VISIBLE_PARTS, strict=False)):
                radius = LARGEST_RADIUS if index == largest else RADIUS
                # The margins keep the whole path inside the frame.
                margin_x = radius + abs(step_x) * TRAVEL / 2
                margin_y = radius + abs(step_y) * TRAVEL / 2
                x = rng.uniform(margin_x, 1 - margin_x)
                y = rng.uniform(margin_y, 1 - margin_y)
                shapes.append(Shape(rng.choice(OUTLINES), colour, radius, x, y, shown))
            if not any(one.overlaps(other) for one, other in combinations(shapes, 2)):
                return cls(tuple(shapes), direction)

    def draw(self, image: Image.Image, frame: int) -> None:
        time = frame / (NUM_FRAMES - 1)
        dx, dy = (step * TRAVEL * (time - 0.5) for step in DIRECTIONS[self.direction])
        for shape in self.shapes:
            if shape.shown[0] <= time <= shape.shown[1]:
                draw_shape(image, shape.outline, shape.colour, shape.x + dx, shape.y + dy, shape.radius)

    def rows(self) -> list[dict[str, Any]]:
        largest = max(self.shapes, key=lambda shape: shape.radius)
        one, other = sorted(shape.colour for shape in self.shapes[:2])
        return question_rows(
            ("colour", "What colour is the largest shape?", largest.colour),
            ("count", "How many shapes appear in all?", COUNTS[len(self.shapes)]),
            ("direction", "Which way do the shapes move?", self.direction),
            ("order", f"Which is seen first, {one} or {other}?", self.shapes[0].colour),
        )
