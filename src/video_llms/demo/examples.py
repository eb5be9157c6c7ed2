"""The clips on the demo's first screen. They are drawn when it starts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torchvision.transforms.v2.functional import pil_to_tensor

from ..media import write_video
from .jobs import Kind

WIDTH = 480
HEIGHT = 270
FRAME_RATE = 12
HORIZON = 190
SCENE_SECONDS = 3

# It draws the frame at a time, from 0 at the scene's start to 1 at its end.
type Scene = Callable[[ImageDraw.ImageDraw, float], None]


@dataclass(frozen=True)
class ExampleClip:
    """
    Attributes:
        suggestions: What to try on it, for each kind of job.
    """

    name: str
    title: str
    scenes: tuple[Scene, ...]
    suggestions: Mapping[Kind, tuple[str, ...]]

    @property
    def video_name(self) -> str:
        return f"{self.name}.mp4"

    @property
    def poster_name(self) -> str:
        return f"{self.name}.png"

    def write(self, folder: Path) -> None:
        """The video, and a poster with the middle of each scene side by side."""
        count = SCENE_SECONDS * FRAME_RATE
        frames = []
        poster = Image.new("RGB", (WIDTH, HEIGHT))
        strip_width = WIDTH // len(self.scenes)
        margin = (WIDTH - strip_width) // 2
        for place, scene in enumerate(self.scenes):
            frames += [pil_to_tensor(_frame(scene, number / count)) for number in range(count)]
            strip = _frame(scene, 0.5).crop((margin, 0, margin + strip_width, HEIGHT))
            poster.paste(strip, (place * strip_width, 0))
        write_video(folder / self.video_name, torch.stack(frames), FRAME_RATE)
        poster.save(folder / self.poster_name)


def _frame(scene: Scene, time: float) -> Image.Image:
    image = Image.new("RGB", (WIDTH, HEIGHT))
    scene(ImageDraw.Draw(image), time)
    return image


def _landscape(canvas: ImageDraw.ImageDraw, sky: str, ground: str) -> None:
    canvas.rectangle((0, 0, WIDTH, HORIZON), sky)
    canvas.rectangle((0, HORIZON, WIDTH, HEIGHT), ground)


def _bouncing_ball(canvas: ImageDraw.ImageDraw, time: float) -> None:
    _landscape(canvas, sky="#cfe9ff", ground="#58b158")
    x = 70 + 340 * time
    y = 190 - 90 * abs(math.sin(3 * math.pi * time))
    canvas.ellipse((x - 30, 222, x + 30, 234), "#468f46")
    canvas.circle((x, y), 38, "#e02424")
    canvas.circle((x - 13, y - 15), 7, "#f7a1a1")


def _house(canvas: ImageDraw.ImageDraw, time: float) -> None:
    _landscape(canvas, sky="#ffe9c7", ground="#7cbf5a")
    canvas.circle((70, 110 - 60 * time), 26, "#ffb703")
    canvas.rectangle((175, 120, 305, 220), "#fffdf5", outline="#7a5a3a", width=2)
    canvas.polygon([(160, 122), (240, 55), (320, 122)], "#c0392b")
    canvas.rectangle((226, 165, 254, 220), "#7a4a21")
    for left in (188, 266):
        canvas.rectangle((left, 140, left + 26, 166), "#8ecae6", outline="#7a5a3a", width=2)


def _sailing_boat(canvas: ImageDraw.ImageDraw, time: float) -> None:
    _landscape(canvas, sky="#a8dcff", ground="#1769aa")
    x = 150 + 180 * time
    y = 185 + 3 * math.sin(6 * math.pi * time)
    canvas.polygon([(x - 70, y), (x + 70, y), (x + 45, y + 30), (x - 45, y + 30)], "#7a4a21")
    canvas.line((x, y, x, y - 135), "#4a2c12", width=4)
    canvas.polygon([(x + 5, y - 130), (x + 5, y - 10), (x + 66, y - 10)], "white")
    canvas.polygon([(x - 5, y - 110), (x - 5, y - 10), (x - 56, y - 10)], "white")


def _night(canvas: ImageDraw.ImageDraw, time: float) -> None:
    sky = "#16214d"
    _landscape(canvas, sky, ground="#1d3a32")
    for star in range(30):
        canvas.circle((star * 137 % WIDTH, star * star * 53 % (HORIZON - 20)), 1 + star % 2, "white")
    y = 105 - 40 * time
    canvas.circle((240, y), 46, "#fff3b0")
    canvas.circle((262, y - 10), 40, sky)


EXAMPLES = (
    ExampleClip(
        "ball",
        "A bouncing ball",
        (_bouncing_ball,),
        {
            Kind.ASK: ("What colour is the ball?", "What is happening?"),
            Kind.SEARCH: ("a red ball",),
            Kind.TRACK: ("Track the red ball.",),
            Kind.EXPLAIN: ("What colour is the ball?",),
        },
    ),
    ExampleClip(
        "journey",
        "Three scenes",
        (_house, _sailing_boat, _night),
        {
            Kind.ASK: ("When does the boat appear?", "What colour is the roof?"),
            Kind.SEARCH: ("a sailing boat", "the moon at night"),
            Kind.TRACK: ("Track the boat.",),
            Kind.EXPLAIN: ("What colour is the roof?",),
        },
    ),
)
