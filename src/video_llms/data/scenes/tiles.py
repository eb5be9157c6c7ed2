"""Scenes that need both fine detail and fast motion."""

import random
from dataclasses import dataclass
from typing import Any, Self

from PIL import Image, ImageDraw

from .base import COLOURS, Scene, question_rows

PATTERNS = ("rows", "columns", "diagonals")
# In pixels. A pattern repeats so finely that it blurs to a flat colour at a quarter of the size.
TILE = 18
PERIOD = 3
SHAKE = 4


@dataclass(frozen=True)
class Tile:
    colour: str
    pattern: str
    left: int
    top: int


@dataclass(frozen=True)
class TileScene(Scene):
    """Three finely patterned tiles. The first shakes on every frame, so that at half the frame rate it stands still."""

    tiles: tuple[Tile, ...]
    shake: tuple[int, int]
    side = 64

    @classmethod
    def random(cls, rng: random.Random) -> Self:
        half = cls.side // 2
        corners = rng.sample([(0, 0), (half, 0), (0, half), (half, half)], 3)
        colours = rng.sample(list(COLOURS), 3)
        patterns = rng.choices(PATTERNS, k=3)
        tiles = []
        for colour, pattern, (corner_x, corner_y) in zip(colours, patterns, corners, strict=True):
            left = corner_x + rng.randint(SHAKE, half - TILE - SHAKE)
            top = corner_y + rng.randint(SHAKE, half - TILE - SHAKE)
            tiles.append(Tile(colour, pattern, left, top))
        shake_x = rng.choice([-SHAKE, SHAKE]) // 2
        shake_y = rng.choice([-SHAKE, SHAKE]) // 2
        return cls(tuple(tiles), (shake_x, shake_y))

    def draw(self, image: Image.Image, frame: int) -> None:
        canvas = ImageDraw.Draw(image)
        for index, tile in enumerate(self.tiles):
            swing = (-1) ** frame if index == 0 else 0
            left = tile.left + swing * self.shake[0]
            top = tile.top + swing * self.shake[1]
            canvas.rectangle([left, top, left + TILE - 1, top + TILE - 1], COLOURS[tile.colour])
            marks = [(x, y) for x in range(TILE) for y in range(TILE) if _is_marked(tile.pattern, x, y)]
            canvas.point([(left + x, top + y) for x, y in marks], "black")

    def rows(self) -> list[dict[str, Any]]:
        shaking = self.tiles[0]
        details = [("detail", f"What pattern is on the {tile.colour} tile?", tile.pattern) for tile in self.tiles[1:]]
        return question_rows(
            *details,
            ("motion", "What colour is the tile that shakes?", shaking.colour),
            ("both", "What pattern is on the tile that shakes?", shaking.pattern),
        )


def _is_marked(pattern: str, x: int, y: int) -> bool:
    """Every pattern covers a third of its tile, so that a blurred tile gives nothing away."""
    return {"rows": y, "columns": x, "diagonals": x + y}[pattern] % PERIOD == 0
