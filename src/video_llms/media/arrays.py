"""Videos that are already frames in memory."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from .clip import Clip, Timeline, VideoError, checked_frame_rate
from .images import image_pixels, read_image

NAME = "<frames>"
CHANNEL_COUNTS = (1, 3, 4)  # greyscale, RGB and RGBA


class FrameVideo:
    """Gives a `Clip` the same interface as a video file."""

    name = NAME

    def __init__(self, clip: Clip) -> None:
        self._order = np.argsort(clip.timestamps, kind="stable")
        self._frames = clip.frames
        self.size = list(clip.frames.shape[-2:])
        self.timeline = Timeline(np.asarray(clip.timestamps)[self._order], 0.0, clip.duration)

    def frames_at(self, times: Iterable[float]) -> Iterator[tuple[torch.Tensor, float]]:
        for index in map(self.timeline.index_at, times):
            yield self._frames[self._order[index]], float(self.timeline.frame_times[index])


def as_clip(frames: Sequence | np.ndarray | torch.Tensor, frame_rate: float | None) -> Clip:
    """Read images, arrays or tensors, with channels first or last, as 0-255 integers or 0-1 floats."""
    frame_rate = checked_frame_rate(frame_rate)

    video = _stack(frames) if isinstance(frames, Sequence) else _as_tensor(frames)
    video = _as_uint8(_as_rgb_channels_first(video))
    timestamps = np.arange(len(video)) / frame_rate
    return Clip(video, timestamps.tolist(), duration=len(video) / frame_rate)


def _as_rgb_channels_first(video: torch.Tensor) -> torch.Tensor:
    """Returns `(T, 3, H, W)`. Greyscale is repeated in each channel, and an alpha channel is dropped."""
    is_greyscale_without_channels = video.ndim == 3 and video.shape[0] != 3 and video.shape[-1] != 3
    if is_greyscale_without_channels:
        video = video[:, None]
    has_channels = video.ndim == 4 and (video.shape[1] in CHANNEL_COUNTS or video.shape[3] in CHANNEL_COUNTS)
    if not has_channels or video.numel() == 0:
        raise VideoError(f"{NAME}: expected the shape (T, 3, H, W) or (T, H, W, 3), got {tuple(video.shape)}")
    is_channels_last = video.shape[1] != 3 and video.shape[3] in CHANNEL_COUNTS
    if is_channels_last:
        video = video.permute(0, 3, 1, 2)
    return video[:, :3].expand(-1, 3, -1, -1)


def _as_uint8(video: torch.Tensor) -> torch.Tensor:
    if video.dtype == torch.uint8:
        return video
    white = 1 if video.is_floating_point() else 255
    low = video.min().item()
    high = video.max().item()
    if not 0 <= low <= high <= white:
        raise VideoError(f"{NAME}: {video.dtype} pixels must lie from 0 to {white}, got {low:g} to {high:g}")
    return (video * (255 / white)).round().to(torch.uint8)


def _stack(frames: Sequence) -> torch.Tensor:
    tensors = [_as_tensor(frame) for frame in frames]
    if not tensors:
        raise VideoError(f"{NAME}: the list of frames is empty")
    for index, tensor in enumerate(tensors):
        if (tensor.shape, tensor.dtype) != (tensors[0].shape, tensors[0].dtype):
            raise VideoError(f"{NAME}: frame {index} differs from frame 0 in size or type; all must be alike")
    return torch.stack(tensors)


def _as_tensor(pixels: Any) -> torch.Tensor:
    if isinstance(pixels, str | os.PathLike):
        pixels = read_image(pixels)
    if isinstance(pixels, Image.Image):
        pixels = image_pixels(pixels)
    if isinstance(pixels, np.ndarray):
        # torch needs an array that is contiguous and writeable. Any other is copied.
        return torch.from_numpy(np.require(pixels, requirements=["C", "W"]))
    if isinstance(pixels, torch.Tensor):
        return pixels.detach()
    raise VideoError(f"{NAME}: a frame must be an image, its path, an array or a tensor, got a {type(pixels).__name__}")
