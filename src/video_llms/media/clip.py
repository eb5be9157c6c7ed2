"""The reader's result types, and its error."""

import math
from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np
import torch

# Containers round timestamps to their time base. A frame that starts this many seconds after an instant, or fewer,
# counts as on screen at that instant.
TIME_TOLERANCE = 1e-4
DEFAULT_FRAME_RATE = 24.0  # what transformers assumes for frames that come without times


class VideoError(ValueError):
    """A video cannot be read as asked. The message names the video and the cause."""


def checked_frame_rate(frame_rate: float | None) -> float:
    if frame_rate is None:
        return DEFAULT_FRAME_RATE
    if not (isinstance(frame_rate, Real) and 0 < frame_rate < math.inf):
        raise ValueError(f"frame_rate must be a positive number, got {frame_rate!r}.")
    return float(frame_rate)


@dataclass(frozen=True, eq=False)
class Clip:
    """Frames sampled from a video.

    Attributes:
        frames: uint8 RGB, `(T, 3, H, W)`, as a player displays them.
        timestamps: When each frame first appears, in seconds from the start of playback.
        duration: The length of the whole video, in seconds.
    """

    frames: torch.Tensor
    timestamps: list[float]
    duration: float


@dataclass(frozen=True, eq=False)
class Timeline:
    """The stretch of a video to sample from, in seconds from the start of playback.

    Attributes:
        frame_times: When each frame that is shown between `start` and `end` first appears, in order.
        start: Where the stretch begins.
        end: Where it ends.
        keyframe_times: The times of the keyframes of the whole video. These decode without any other frame.
        frame_pixels: The number of pixels in a frame, or 0 if frames need no decoding.
    """

    frame_times: np.ndarray
    start: float
    end: float
    keyframe_times: np.ndarray = field(default_factory=lambda: np.empty(0))
    frame_pixels: int = 0

    def window(self, start: float, end: float) -> Timeline:
        """The part of this timeline between two times. It always has at least one frame."""
        first = self.index_at(start)
        stop = int(np.searchsorted(self.frame_times, end - TIME_TOLERANCE))
        return replace(self, frame_times=self.frame_times[first : max(stop, first + 1)], start=start, end=end)

    def read_only(self) -> Timeline:
        """Lock the arrays, so that one reader cannot change a timeline that others share. Returns this timeline."""
        self.frame_times.flags.writeable = False
        self.keyframe_times.flags.writeable = False
        return self

    def index_at(self, seconds: float) -> int:
        """The index of the frame on screen at `seconds`."""
        return int(self.indices_at(seconds))

    def indices_at(self, seconds: float | np.ndarray) -> np.ndarray:
        """As `index_at`, for an array of times."""
        frames_started = self.frame_times.searchsorted(seconds + TIME_TOLERANCE, side="right")
        return np.asarray(np.maximum(frames_started - 1, 0))
