"""Turn a decoded frame into what a player puts on the screen."""

import struct
from typing import Any

import torch
from torchvision.transforms.v2 import functional as transforms

from .colour import RgbConverter, quarter_turns, rotate_upright
from .transparency import on_background, opacity


def display_size(raw: Any, pixel_aspect: float) -> tuple[int, int]:
    """The height and width of a raw frame once it is upright and has square pixels."""
    width = max(round(raw.width * pixel_aspect), 1)
    if _is_sideways(raw):
        return width, raw.height
    return raw.height, width


class Display:
    """Converts the frames of one stream to RGB, upright and all at one `size`, which is a height and a width."""

    def __init__(self, codec_parameters: Any, size: list[int]) -> None:
        self._codec = codec_parameters.codec
        self._converter = RgbConverter(codec_parameters)
        self._is_mirrored = _is_mirrored(codec_parameters)
        self._size = size

    def show(self, raw: Any, separate_alpha: Any) -> torch.Tensor:
        """Returns uint8 sRGB pixels, of shape `(3, H, W)`."""
        frame = self._converter.convert(raw)
        alpha = opacity(raw, separate_alpha, self._codec)
        if alpha is not None:
            frame = on_background(frame, rotate_upright(alpha, raw), self._codec)
        if self._is_mirrored:
            # torchcodec has applied the rotation of the display matrix, but not its flip.
            frame = frame.flip(-1 if _is_sideways(raw) else -2)
        if list(frame.shape[-2:]) != self._size:
            frame = transforms.resize(frame, self._size)
        return frame


def _is_sideways(raw: Any) -> bool:
    return quarter_turns(raw) % 2 == 1


def _is_mirrored(codec_parameters: Any) -> bool:
    """A display matrix includes a flip if the determinant of its upper left 2 x 2 block is negative."""
    matrix = (codec_parameters.coded_side_data or {}).get("Display Matrix")
    if not matrix:
        return False
    top_left, top_right, _, bottom_left, bottom_right = struct.unpack_from("5i", matrix)
    return top_left * bottom_right - top_right * bottom_left < 0
