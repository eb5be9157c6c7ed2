"""Write frames in memory to a video file."""

import os

import torch

from .audio import SAMPLE_RATE
from .colour import colour_tags
from .ffmpeg import require_torchcodec


def write_video(
    path: str | os.PathLike, frames: torch.Tensor, frame_rate: float, sound: torch.Tensor | None = None
) -> None:
    """Encode uint8 `(T, 3, H, W)` frames, and mono samples at 16 kHz, in the format that the file's suffix names."""
    encoder = require_torchcodec().encoders.Encoder()
    height, width = frames.shape[-2:]
    picture = encoder.add_video(
        height=height,
        width=width,
        frame_rate=frame_rate,
        pixel_format="yuv420p",
        extra_options=colour_tags(height, width),
    )
    audio = None if sound is None else encoder.add_audio(sample_rate=SAMPLE_RATE, num_channels=1)
    with encoder.open_file(os.fspath(path)):
        picture.add_frames(frames)
        if audio and sound is not None:
            audio.add_samples(sound[None])
