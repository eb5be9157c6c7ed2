"""Scenes whose caption needs both the picture and the words."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from PIL import Image

from ...media import Cue, format_subtitles
from .base import COLOURS, DIRECTIONS, NUM_FRAMES, OUTLINES, Scene, draw_shape

NAMES = ("ada", "ben", "cleo", "dev", "eli", "fay", "gus", "hana", "ivo", "june", "kai", "lena")
REMARKS = ("{name} likes {colour}", "look at the {outline} by {name}", "{name} sends it {direction}")
# As shares of the frame's side.
RADIUS = 0.24
TRAVEL = 0.4
FIRST_REMARK_SECONDS = 6.0


@dataclass(frozen=True)
class NarratedScene(Scene):
    """One shape drifts, and a subtitle file has two remarks about it.

    Each remark names the shape's owner, and gives one of its colour, outline and direction. The caption has all four
    facts, and covers only the time of the first remark. So the name can only be heard, and two facts can only be seen.
    """

    facts: dict[str, str]
    remarks: tuple[str, ...]
    centre: tuple[float, float]
    side = 64
    frame_rate = 2

    @classmethod
    def random(cls, rng: random.Random) -> Self:
        kinds = {"name": NAMES, "colour": list(COLOURS), "outline": OUTLINES, "direction": list(DIRECTIONS)}
        facts = {kind: rng.choice(values) for kind, values in kinds.items()}
        remarks = tuple(remark.format(**facts) for remark in rng.sample(REMARKS, 2))
        return cls(facts, remarks, (rng.uniform(0.45, 0.55), rng.uniform(0.45, 0.55)))

    def draw(self, image: Image.Image, frame: int) -> None:
        step_x, step_y = DIRECTIONS[self.facts["direction"]]
        time = frame / (NUM_FRAMES - 1) - 0.5  # the shape passes its centre at 0
        x = self.centre[0] + step_x * TRAVEL * time
        y = self.centre[1] + step_y * TRAVEL * time
        draw_shape(image, self.facts["outline"], self.facts["colour"], x, y, RADIUS)

    def write(self, path: Path) -> None:
        super().write(path)
        first, second = self.remarks
        duration = NUM_FRAMES / self.frame_rate
        cues = [Cue(0.0, FIRST_REMARK_SECONDS, first), Cue(FIRST_REMARK_SECONDS, duration, second)]
        path.with_suffix(".srt").write_text("".join(format_subtitles(cues, ".srt")), encoding="utf-8")

    def rows(self) -> list[dict[str, Any]]:
        caption = "{name} moves a {colour} {outline} {direction}".format(**self.facts)
        return [{"end": FIRST_REMARK_SECONDS, "caption": caption}]
