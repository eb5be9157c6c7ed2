"""Frames to a file."""

import os

import torch

from .ffmpeg import require_torchcodec


def write_video(path: str | os.PathLike, frames: torch.Tensor, frame_rate: float) -> None:
    """Encode uint8 `(T, 3, H, W)` frames, in the format that the file's suffix names."""
    encoder = require_torchcodec().encoders.VideoEncoder(frames, frame_rate=frame_rate)
    encoder.to_file(os.fspath(path), pixel_format="yuv420p")
