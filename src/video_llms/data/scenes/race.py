"""Scenes in which the object to track must be inferred from the order of events."""

import random
from dataclasses import dataclass
from typing import Any, Self

from PIL import Image

from .base import COLOURS, NUM_FRAMES, OUTLINES, Scene, draw_shape

RADIUS = 0.13
PLACES = ("first", "last")


@dataclass(frozen=True)
class Runner:
    """A shape in its lane. `y`, and the x positions `start` and `finish`, are shares of the frame's side."""

    outline: str
    colour: str
    y: float
    start: float
    finish: float


@dataclass(frozen=True)
class RaceScene(Scene):
    """Two or three shapes wait in their lanes. Two cross from left to right, one after the other."""

    runners: tuple[Runner, ...]
    side = 64

    @classmethod
    def random(cls, rng: random.Random) -> Self:
        count = rng.randint(2, 3)
        lanes = [lane + rng.uniform(-0.025, 0.025) for lane in rng.sample([0.18, 0.5, 0.82], count)]
        colours = rng.sample(list(COLOURS), count)
        runners = []
        for colour, y in zip(colours, lanes, strict=True):
            outline = rng.choice(OUTLINES)
            runners.append(Runner(outline, colour, y, start=rng.uniform(0.14, 0.3), finish=rng.uniform(0.65, 0.86)))
        return cls(tuple(runners))

    def draw(self, image: Image.Image, frame: int) -> None:
        for place, runner in enumerate(self.runners):
            draw_shape(image, runner.outline, runner.colour, self._x(place, frame), runner.y, RADIUS)

    def rows(self) -> list[dict[str, Any]]:
        rows = []
        for place, runner in enumerate(self.runners[: len(PLACES)]):
            boxes = []
            for frame in range(NUM_FRAMES):
                x = self._x(place, frame)
                corners = (x - RADIUS, runner.y - RADIUS, x + RADIUS, runner.y + RADIUS)
                boxes.append([round(share * self.side, 1) for share in corners])
            tracks = [{"frame_ids": list(range(NUM_FRAMES)), "boxes": boxes}]
            question = f"Track the shape that moves {PLACES[place]}."
            rows.append({"question": question, "answer": f"{runner.colour} shape", "tracks": tracks})
        return rows

    def _x(self, place: int, frame: int) -> float:
        """The first runner crosses in the clip's first half, and the second in its other half. A third stays."""
        runner = self.runners[place]
        progress = len(PLACES) * frame / (NUM_FRAMES - 1) - place
        return runner.start + (runner.finish - runner.start) * min(max(progress, 0), 1)
