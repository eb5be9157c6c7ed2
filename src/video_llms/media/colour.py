"""Convert decoded frames to sRGB. Where a file has no colour tags, this makes the same guesses as a player."""

from dataclasses import dataclass
from typing import Any

import torch
lazy import av

from .ffmpeg import require_torchcodec
from .light import HDR_CURVES, TO_BT709, to_srgb

UNTAGGED = (None, "unknown", "unspecified", "reserved")
# From FFmpeg's names for the matrices that turn YUV into RGB, to PyAV's.
PYAV_MATRICES = {
    "bt709": "itu709",
    "bt470bg": "itu601",
    "smpte170m": "itu601",
    "smpte240m": "smpte240m",
    "bt2020nc": "bt2020",
}
# The pixel format for each chroma subsampling: how many luma samples, across and down, share one chroma sample.
PLANAR_FORMATS = {(1, 1): "yuv444p", (2, 1): "yuv422p", (2, 2): "yuv420p", (1, 2): "yuv440p"}


@dataclass(frozen=True)
class Colours:
    """A frame's colour space, in FFmpeg's names.

    Attributes:
        matrix: The matrix from YUV to RGB.
        primaries: The colour primaries, which set the gamut.
        curve: The transfer characteristic.
    """

    matrix: str
    primaries: str | None
    curve: str | None

    @property
    def is_like_srgb(self) -> bool:
        return self.curve not in HDR_CURVES and self.primaries not in TO_BT709


def usual_matrix(height: int, width: int) -> str:
    """What players assume of an untagged video: BT.709 for high definition, and BT.601 below it."""
    return "bt709" if width >= 1280 or height > 576 else "smpte170m"


def colour_tags(height: int, width: int) -> dict[str, str]:
    """Encoder options for sRGB frames. The matrix is the one that players assume, in case a format drops the tags."""
    return {
        "colorspace": usual_matrix(height, width),
        "color_primaries": "bt709",
        "color_trc": "bt709",
        "color_range": "tv",
    }


class RgbConverter:
    """Turns the raw frames of one stream into uint8 sRGB, `(3, H, W)`, rotated upright."""

    def __init__(self, codec_parameters: Any) -> None:
        self._parameters = codec_parameters
        self._converters: dict[torch.dtype, Any] = {}
        self._reformatter: Any = None

    def convert(self, raw: Any) -> torch.Tensor:
        colours = self._colours(raw)
        if colours.is_like_srgb:
            return self._apply_matrix(raw, colours.matrix, torch.uint8)
        signal = self._apply_matrix(raw, colours.matrix, torch.float32)
        return to_srgb(signal, colours.curve, colours.primaries)

    def _colours(self, raw: Any) -> Colours:
        matrix = self._tag(raw, "color_space")
        primaries = self._tag(raw, "color_primaries")
        curve = self._tag(raw, "color_transfer_characteristic")
        if primaries is None and (curve in HDR_CURVES or matrix == "bt2020nc"):
            primaries = "bt2020"
        if matrix is None:
            matrix = "bt2020nc" if primaries == "bt2020" else usual_matrix(raw.height, raw.width)
        return Colours(matrix, primaries, curve)

    def _tag(self, raw: Any, name: str) -> str | None:
        """The frame's own tag, or else the container's."""
        for tag in (getattr(raw, name), getattr(self._parameters, name)):
            if tag not in UNTAGGED:
                return tag
        return None

    def _apply_matrix(self, raw: Any, matrix: str, dtype: torch.dtype) -> torch.Tensor:
        # torchcodec uses the frame's own tag, and BT.601 if it has none. For any other matrix, PyAV must convert.
        needs_pyav = raw.color_space in UNTAGGED and PYAV_MATRICES.get(matrix, "itu601") != "itu601"
        frame = _as_pyav_frame(raw) if needs_pyav else None
        if frame is not None:
            return rotate_upright(self._reformat(frame, raw, matrix, dtype), raw)
        if dtype not in self._converters:
            self._converters[dtype] = require_torchcodec().decoders.ColorConverter("cpu", output_dtype=dtype)
        return self._converters[dtype].convert(raw).data

    def _reformat(self, frame: Any, raw: Any, matrix: str, dtype: torch.dtype) -> torch.Tensor:
        self._reformatter = self._reformatter or av.video.reformatter.VideoReformatter()
        is_full_range = self._tag(raw, "color_range") == "pc"
        rgb = self._reformatter.reformat(
            frame,
            format="rgb24" if dtype == torch.uint8 else "rgb48le",
            src_colorspace=PYAV_MATRICES[matrix],
            src_color_range="JPEG" if is_full_range else "MPEG",
            dst_color_range="JPEG",
            threads=1,
        )
        pixels = torch.from_numpy(rgb.to_ndarray()).permute(2, 0, 1)
        return pixels if dtype == torch.uint8 else pixels.float() / 65535


def rotate_upright(pixels: torch.Tensor, raw: Any) -> torch.Tensor:
    turns = quarter_turns(raw)
    return pixels.rot90(turns, (-2, -1)) if turns else pixels


def quarter_turns(raw: Any) -> int:
    return round((raw.rotation or 0) / 90) % 4


def _as_pyav_frame(raw: Any) -> Any:
    """The same samples as a PyAV frame. None unless they are YUV, which is the only kind that needs a matrix."""
    if not raw.pixel_format.startswith(("yuv", "yuyv", "uyvy", "nv")):
        return None
    planes = raw.planes[:3]
    chroma_height, chroma_width = planes[1].shape
    subsampling = (round(raw.width / chroma_width), round(raw.height / chroma_height))
    name = PLANAR_FORMATS.get(subsampling)
    if name is None:
        return None
    if raw.pixel_format == "yuv420p" and raw.width % 2 == raw.height % 2 == 0:
        return av.VideoFrame.from_dlpack(planes, format=name)  # the usual case, which needs no copy

    if raw.bit_depth != 8:
        name += f"{raw.bit_depth}le"
    frame = av.VideoFrame(raw.width, raw.height, name)
    for source, plane in zip(planes, frame.planes, strict=True):
        rows = torch.frombuffer(plane, dtype=source.dtype).view(plane.height, -1)
        rows[:, : plane.width] = source
    return frame
