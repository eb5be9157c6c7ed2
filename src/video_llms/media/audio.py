"""A video's sound."""

import math

import numpy as np
import torch

from .clip import VideoError
from .sound import SoundFormat, play_sound, sound_end
from .sources import EncodedVideo, VideoSource, open_source

SAMPLE_RATE = 16_000
MAX_SECONDS = 4 * 3600  # a gigabyte at 16 kHz
CHANNEL_GAIN = math.sqrt(0.5)  # FFmpeg's gain for a downmix to mono, which leaves a mono track at its level
# Two channels are out of phase if their difference has this many times the energy of their sum.
# For unrelated channels, the ratio is 1.
OUT_OF_PHASE_RATIO = 4


def load_audio(
    source: VideoSource, sample_rate: int = SAMPLE_RATE, start: float | None = None, end: float | None = None
) -> torch.Tensor:
    """Read a video's sound as mono float32 samples, on the same clock as its frames.

    Args:
        source: Anything that `load_video` takes.
        sample_rate: Samples per second of the result.
        start: Where to begin, in seconds of playback. By default, at the start.
        end: Where to stop, in seconds of playback. By default, or if that is sooner, where the sound ends.

    Returns:
        A tensor of one dimension, which is empty if there is no sound.
    """
    with open_source(source) as video:
        if not isinstance(video, EncodedVideo):
            return torch.empty(0)
        last = sound_end(video)
        if last is None:
            return torch.empty(0)
        start = start or 0.0
        end = min(end or last, last)
        if start >= end:
            return torch.empty(0)
        if end - start > MAX_SECONDS:
            raise VideoError(f"{video.name}: over {MAX_SECONDS // 3600} hours of sound; set start and end")

        samples = np.zeros(round((end - start) * sample_rate), np.float32)
        filled = 0
        for left, right in play_sound(video, SoundFormat(sample_rate, "stereo"), start, end):
            samples[filled : filled + len(left)] = _mix(left, right)
            filled += len(left)
    return torch.from_numpy(samples)


def _mix(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Downmix to mono. A badly wired microphone inverts one channel, and then the plain sum would be silence."""
    total = left + right
    difference = left - right
    if np.square(difference).sum() > OUT_OF_PHASE_RATIO * np.square(total).sum():
        return CHANNEL_GAIN * difference
    return CHANNEL_GAIN * total
