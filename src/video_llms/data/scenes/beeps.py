"""Scenes with questions that can be answered only from the sound."""

import random
from dataclasses import dataclass
from typing import Any, Self

import torch
from PIL import Image

from ...media import SAMPLE_RATE
from .base import COLOURS, NUM_FRAMES, OUTLINES, Scene, draw_shape, question_rows

PITCHES = {"low": (250, 400), "middle": (900, 1300), "high": (2800, 4000)}  # in hertz
COUNTS = ("one", "two", "three")
BEEP_SECONDS = 0.25
SLOTS = 4  # the clip is divided into this many equal parts, each of which may have a beep in its middle


@dataclass(frozen=True)
class BeepScene(Scene):
    """A still shape, and one to three beeps that have nothing to do with it."""

    outline: str
    colour: str
    pitch: str
    frequency: float
    slots: tuple[int, ...]
    side = 64

    @classmethod
    def random(cls, rng: random.Random) -> Self:
        pitch = rng.choice(list(PITCHES))
        slots = rng.sample(range(SLOTS), rng.randint(1, len(COUNTS)))
        return cls(
            outline=rng.choice(OUTLINES),
            colour=rng.choice(list(COLOURS)),
            pitch=pitch,
            frequency=rng.uniform(*PITCHES[pitch]),
            slots=tuple(slots),
        )

    def draw(self, image: Image.Image, frame: int) -> None:
        draw_shape(image, self.outline, self.colour, x=0.5, y=0.5, radius=0.3)

    def sound(self) -> torch.Tensor:
        duration = NUM_FRAMES / self.frame_rate
        time = torch.arange(round(duration * SAMPLE_RATE)) / SAMPLE_RATE
        is_beeping = torch.zeros_like(time, dtype=torch.bool)
        for slot in self.slots:
            middle = (slot + 0.5) * duration / SLOTS
            is_beeping |= (time - middle).abs() < BEEP_SECONDS / 2
        tone = (2 * torch.pi * self.frequency * time).sin()
        return 0.3 * is_beeping * tone

    def rows(self) -> list[dict[str, Any]]:
        return question_rows(
            ("colour", "What colour is the shape?", self.colour),
            ("pitch", "How high are the beeps?", self.pitch),
            ("count", "How many beeps are there?", COUNTS[len(self.slots) - 1]),
        )
