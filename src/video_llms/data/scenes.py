"""Rendered scenes of moving shapes, with questions: data to try training on, with no download."""

import json
import random
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from tqdm.auto import tqdm

from ..media import write_video

COLOURS = {"red": (230, 30, 30), "green": (30, 170, 50), "blue": (30, 70, 230), "yellow": (245, 210, 20)}
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
KINDS = ("circle", "square", "triangle")
COUNTS = {2: "two", 3: "three", 4: "four"}
BACKGROUND = (245, 245, 245)

FRAME_RATE, NUM_FRAMES = 8, 16
# As shares of the frame's side.
RADIUS, LARGEST_RADIUS, TRAVEL = 0.08, 0.15, 0.35


@dataclass(frozen=True)
class Shape:
    """`x` and `y` are the middle of its path. `shown` is the part of the clip, from 0 to 1, in which it can be seen."""

    kind: str
    colour: str
    radius: float
    x: float
    y: float
    shown: tuple[float, float]

    def overlaps(self, other: "Shape") -> bool:
        return max(abs(self.x - other.x), abs(self.y - other.y)) < self.radius + other.radius

    def draw(self, image: Image.Image, dx: float, dy: float) -> None:
        x, y, radius = (image.width * share for share in (self.x + dx, self.y + dy, self.radius))
        left, top, right, bottom = x - radius, y - radius, x + radius, y + radius
        canvas, colour = ImageDraw.Draw(image), COLOURS[self.colour]
        if self.kind == "triangle":
            canvas.polygon([(left, bottom), (right, bottom), (x, top)], colour)
        else:
            (canvas.ellipse if self.kind == "circle" else canvas.rectangle)([left, top, right, bottom], colour)


@dataclass(frozen=True)
class Scene:
    """Two to four shapes drift one way. Halfway through, the first vanishes and the second appears.

    A scene played backwards is as likely as one played forwards, so only the order of the frames can tell left from
    right, or the first shape from the second.
    """

    shapes: tuple[Shape, ...]
    direction: str

    @classmethod
    def random(cls, rng: random.Random) -> "Scene":
        count, direction = rng.choice(list(COUNTS)), rng.choice(list(DIRECTIONS))
        colours, largest = rng.sample(list(COLOURS), count), rng.randrange(count)
        while True:
            shapes = []
            for index, (colour, shown) in enumerate(zip(colours, [(0, 0.5), (0.5, 1), (0, 1), (0, 1)], strict=False)):
                radius = LARGEST_RADIUS if index == largest else RADIUS
                margins = (radius + abs(step) * TRAVEL / 2 for step in DIRECTIONS[direction])
                x, y = (rng.uniform(margin, 1 - margin) for margin in margins)
                shapes.append(Shape(rng.choice(KINDS), colour, radius, x, y, shown))
            if not any(one.overlaps(other) for one, other in combinations(shapes, 2)):
                return cls(tuple(shapes), direction)

    def render(self, size: int = 96) -> torch.Tensor:
        """uint8 `(NUM_FRAMES, 3, size, size)`."""
        frames = []
        for time in np.linspace(0, 1, NUM_FRAMES):
            image = Image.new("RGB", (size, size), BACKGROUND)
            for shape in self.shapes:
                if shape.shown[0] <= time <= shape.shown[1]:
                    shape.draw(image, *(step * TRAVEL * (time - 0.5) for step in DIRECTIONS[self.direction]))
            frames.append(np.asarray(image))
        return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)

    def questions(self) -> list[dict[str, str]]:
        largest = max(self.shapes, key=lambda shape: shape.radius)
        one, other = sorted(shape.colour for shape in self.shapes[:2])
        questions = [
            ("colour", "What colour is the largest shape?", largest.colour),
            ("count", "How many shapes appear in all?", COUNTS[len(self.shapes)]),
            ("direction", "Which way do the shapes move?", self.direction),
            ("order", f"Which is seen first, {one} or {other}?", self.shapes[0].colour),
        ]
        return [{"question": question, "answer": answer, "type": kind} for kind, question, answer in questions]


def write_scenes(folder: str | Path, clips: dict[str, int], seed: int = 0) -> None:
    """Render `clips[split]` scenes for each split into `folder/videos`, and their questions into `{split}.jsonl`."""
    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder}: is not empty. Use a new folder.")
    (folder / "videos").mkdir(parents=True)
    for split, count in clips.items():
        with (folder / f"{split}.jsonl").open("w", encoding="utf-8") as table:
            for index in tqdm(range(count), f"Rendering {split}", unit="clip", disable=None):
                scene, video = Scene.random(random.Random(f"{seed}-{split}-{index}")), f"videos/{split}-{index:05}.mp4"
                write_video(folder / video, scene.render(), FRAME_RATE)
                table.writelines(json.dumps({"video": video, **row}) + "\n" for row in scene.questions())
