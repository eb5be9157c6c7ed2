"""Scenes with questions that only the sound can settle."""

import random
from dataclasses import dataclass
from typing import Any, Self

import torch
from PIL import Image

from ...media import SAMPLE_RATE
from .base import COLOURS, NUM_FRAMES, OUTLINES, Scene, draw_shape, question_rows

PITCHES = {"low": (250, 400), "middle": (900, 1300), "high": (2800, 4000)}  # in hertz
COUNTS = ("one", "two", "three")
BEEP_SECONDS, SLOTS = 0.25, 4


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
        pitch, slots = rng.choice(list(PITCHES)), rng.sample(range(SLOTS), rng.randint(1, len(COUNTS)))
        return cls(rng.choice(OUTLINES), rng.choice(list(COLOURS)), pitch, rng.uniform(*PITCHES[pitch]), tuple(slots))

    def draw(self, image: Image.Image, frame: int) -> None:
        draw_shape(image, self.outline, self.colour, 0.5, 0.5, 0.3)

    def sound(self) -> torch.Tensor:
        duration = NUM_FRAMES / self.frame_rate
        time = torch.arange(round(duration * SAMPLE_RATE)) / SAMPLE_RATE
        beeping = sum((time - (slot + 0.5) * duration / SLOTS).abs() < BEEP_SECONDS / 2 for slot in self.slots)
        return 0.3 * beeping * (2 * torch.pi * self.frequency * time).sin()

    def rows(self) -> list[dict[str, Any]]:
        return question_rows(
            ("colour", "What colour is the shape?", self.colour),
            ("pitch", "How high are the beeps?", self.pitch),
            ("count", "How many beeps are there?", COUNTS[len(self.slots) - 1]),
        )
