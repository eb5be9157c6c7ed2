"""A picture of several stretches of video: a title and a row of frames for each."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image, ImageOps
from torchvision.transforms.v2.functional import pil_to_tensor, to_pil_image

from ..files import written_whole
from .labels import draw_label
from .reader import load_video
from .sources import VideoSource

COLUMNS = 4
CELL_WIDTH = 256
CELL_HEIGHT = 144
TITLE_HEIGHT = 24
TEXT_SIZE = 14


@dataclass(frozen=True)
class Excerpt:
    """A stretch of video, which gets one row of the sheet.

    Attributes:
        title: Pieces of text, which are drawn side by side. A long piece is truncated.
    """

    video: VideoSource
    start: float
    end: float
    title: Sequence[str]


def write_contact_sheet(excerpts: Sequence[Excerpt], path: str | os.PathLike) -> None:
    row_height = TITLE_HEIGHT + CELL_HEIGHT
    sheet = Image.new("RGB", (COLUMNS * CELL_WIDTH, len(excerpts) * row_height), "white")
    for row, excerpt in enumerate(excerpts):
        top = row * row_height
        left = 0
        for part in excerpt.title:
            label = draw_label(part, TEXT_SIZE, "white")
            sheet.paste(label, (left, top + TITLE_HEIGHT - label.height))
            left += label.width + TEXT_SIZE
        clip = load_video(excerpt.video, COLUMNS, start=excerpt.start, end=excerpt.end, transform=_fit_cell)
        for column, frame in enumerate(clip.frames):
            sheet.paste(to_pil_image(frame), (column * CELL_WIDTH, top + TITLE_HEIGHT))
    with written_whole(path) as partial:
        sheet.save(partial)


def _fit_cell(frame: torch.Tensor) -> torch.Tensor:
    return pil_to_tensor(ImageOps.pad(to_pil_image(frame), (CELL_WIDTH, CELL_HEIGHT)))
