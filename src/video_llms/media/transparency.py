"""Composite transparent frames onto a background. Otherwise, the colours of invisible pixels would show."""

import re
from contextlib import suppress
from typing import Any

import torch

from .ffmpeg import require_torchcodec

FORMATS_WITH_ALPHA = re.compile(r"yuva|gbrap|rgba|bgra|argb|abgr|ya\d")
ANIMATED_IMAGE_CODECS = ("gif", "apng", "webp")
WEBM_ALPHA = (1).to_bytes(8)  # the BlockAddID of a block that holds an alpha channel


class SeparateAlpha:
    """Decodes WebM's alpha channel, a second video in each packet's side data, which FFmpeg's own decoders ignore."""

    def __init__(self, codec_parameters: Any) -> None:
        self._parameters = codec_parameters
        self._decoder: Any = None
        self._frames: dict[int | None, Any] = {}

    def decode(self, packet: Any) -> None:
        if self._parameters.codec not in ("vp8", "vp9"):
            return
        block = packet.side_data.get("Matroska BlockAdditional", b"")
        if not block.startswith(WEBM_ALPHA):
            return
        if self._decoder is None:
            self._decoder = require_torchcodec().decoders.VideoPacketDecoder(self._parameters, "cpu")
        with suppress(RuntimeError):  # where the block is damaged, the frame is opaque
            alpha_packet = packet.from_bytes(block.removeprefix(WEBM_ALPHA), pts=packet.pts)
            for frame in self._decoder.decode(alpha_packet):
                self._frames[frame.pts] = frame

    def take(self, raw: Any) -> Any:
        """The raw frame whose luma is the alpha channel of `raw`, if there is one."""
        return self._frames.pop(raw.pts, None)


def opacity(raw: Any, separate_alpha: Any, codec: str) -> torch.Tensor | None:
    """From 0 to 1, for each pixel of the frame before it is rotated. None if the frame is opaque."""
    if separate_alpha is None and not FORMATS_WITH_ALPHA.match(raw.pixel_format):
        return None
    try:
        alpha = raw.planes[-1] if separate_alpha is None else separate_alpha.planes[0]
    except RuntimeError:
        return None  # torchcodec cannot give the planes of a frame that is stored upside down, as in an old AVI
    alpha = alpha.float() / (2**raw.bit_depth - 1)
    # Screen recorders leave the fourth byte of each pixel at zero. That is padding, and not transparency.
    is_unused = raw.pixel_format == "bgra" and codec != "gif" and not alpha.any()
    return None if is_unused or alpha.min() == 1 else alpha


def on_background(frame: torch.Tensor, alpha: torch.Tensor, codec: str) -> torch.Tensor:
    """A video plays on black. An animated image is seen in a browser, on white."""
    background = 255 if codec in ANIMATED_IMAGE_CODECS else 0
    return (frame * alpha + background * (1 - alpha)).round().to(torch.uint8)
