"""What all kinds of scene share."""

import random
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image, ImageDraw

from ...media import write_video

COLOURS = {"red": (230, 30, 30), "green": (30, 170, 50), "blue": (30, 70, 230), "yellow": (245, 210, 20)}
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
OUTLINES = ("circle", "square", "triangle")
BACKGROUND = (245, 245, 245)
NUM_FRAMES = 16


class Scene(ABC):
    """A short clip that can draw and label itself. Frames are square, and `side` pixels wide."""

    side = 96
    frame_rate = 8

    @classmethod
    @abstractmethod
    def random(cls, rng: random.Random) -> Self: ...

    @abstractmethod
    def draw(self, image: Image.Image, frame: int) -> None: ...

    @abstractmethod
    def rows(self) -> list[dict[str, Any]]:
        """The scene's rows of a table, without their `video`."""

    def sound(self) -> torch.Tensor | None:
        return None

    def render(self, size: int | None = None) -> torch.Tensor:
        """uint8 `(NUM_FRAMES, 3, size, size)`. By default, the size that the scene was made for."""
        side = size or self.side
        frames = []
        for frame in range(NUM_FRAMES):
            image = Image.new("RGB", (side, side), BACKGROUND)
            self.draw(image, frame)
            frames.append(np.asarray(image))
        return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)

    def write(self, path: Path) -> None:
        write_video(path, self.render(), self.frame_rate, self.sound())


def draw_shape(image: Image.Image, outline: str, colour: str, x: float, y: float, radius: float) -> None:
    """The centre and radius are shares of the image's side."""
    x *= image.width
    y *= image.width
    radius *= image.width
    left, right = x - radius, x + radius
    top, bottom = y - radius, y + radius
    canvas = ImageDraw.Draw(image)
    if outline == "triangle":
        canvas.polygon([(left, bottom), (right, bottom), (x, top)], COLOURS[colour])
    elif outline == "circle":
        canvas.ellipse([left, top, right, bottom], COLOURS[colour])
    else:
        canvas.rectangle([left, top, right, bottom], COLOURS[colour])


def question_rows(*questions: tuple[str, str, str]) -> list[dict[str, Any]]:
    """Rows for questions, each given as its type, its text and its answer."""
    return [{"question": question, "answer": answer, "type": kind} for kind, question, answer in questions]
