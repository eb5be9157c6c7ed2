"""Choose the times at which to sample a video."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from .clip import TIME_TOLERANCE, Timeline

MAX_FRAMES = 1_000_000
# If evenly spaced samples are sure to catch an event this long, they still are after any shortcut.
SHORTEST_EVENT_SECONDS = 2.0
KEYFRAME_REACH = 1 / 3  # how far a sample may move to reach a keyframe, as a share of its part's length
# Large frames are slow to decode, so their samples move to keyframes in shorter parts too.
LARGE_FRAME_PIXELS = 1280 * 720
LONG_PART_SECONDS_IF_LARGE = 1.0

Timestamps = Sequence[float] | np.ndarray
Sampler = Callable[[Timeline], Timestamps]


def evenly_spaced(timeline: Timeline, count: int) -> np.ndarray:
    """The middle of each of `count` equal parts of the timeline, or in a long part a keyframe near its middle.

    A keyframe costs one decode, and any other frame costs all those since the last keyframe.
    """
    duration = timeline.end - timeline.start
    part_seconds = duration / count
    middles = timeline.start + (np.arange(count) + 0.5) * duration / count

    keyframes = timeline.keyframe_times
    is_large = timeline.frame_pixels >= LARGE_FRAME_PIXELS
    long_part_seconds = LONG_PART_SECONDS_IF_LARGE if is_large else SHORTEST_EVENT_SECONDS
    if part_seconds <= long_part_seconds or not len(keyframes):
        return middles

    max_shift = KEYFRAME_REACH * part_seconds
    if part_seconds <= SHORTEST_EVENT_SECONDS:
        # Even if two neighbours move apart, the shortest event must not fit between them.
        max_shift = min(max_shift, (SHORTEST_EVENT_SECONDS - part_seconds) / 2)
    following = np.searchsorted(keyframes, middles)
    before = keyframes[np.maximum(following - 1, 0)]
    after = keyframes[np.minimum(following, len(keyframes) - 1)]
    nearest = np.where(middles <= (before + after) / 2, before, after)
    return np.where(np.abs(nearest - middles) <= max_shift, nearest, middles)


@dataclass(frozen=True)
class Sampling:
    """The sampling arguments of `load_video`, checked before any file is opened."""

    num_frames: int | None = None
    fps: float | None = None
    timestamps: Timestamps | Sampler | None = None
    start: float | None = None
    end: float | None = None

    def __post_init__(self) -> None:
        given = [name for name in ("num_frames", "fps", "timestamps") if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"Pass only one of {' and '.join(given)}.")
        count = self.num_frames
        if count is not None and not (isinstance(count, Integral) and 0 < count <= MAX_FRAMES):
            raise ValueError(f"num_frames must be a whole number from 1 to {MAX_FRAMES:,}, got {count!r}.")
        if self.fps is not None and not (isinstance(self.fps, Real) and 0 < self.fps < math.inf):
            raise ValueError(f"fps must be a positive number, got {self.fps!r}.")
        for name, seconds in (("start", self.start), ("end", self.end)):
            if seconds is not None and not (isinstance(seconds, Real) and seconds >= 0):
                raise ValueError(f"{name} must be a number of seconds, 0 or more, got {seconds!r}.")
        if self.end is not None and self.end <= (self.start or 0):
            raise ValueError(f"end ({self.end:g} s) must come after start ({self.start or 0:g} s).")

    def times(self, whole: Timeline) -> np.ndarray:
        """The times to sample, in seconds, given the timeline of the whole video."""
        start = self.start or 0.0
        if start >= whole.end:
            raise ValueError(f"start={start:g} is past the end of the video, which lasts {whole.end:g} s")
        timeline = whole.window(start, min(self.end or math.inf, whole.end))

        if self.num_frames is not None:
            return evenly_spaced(timeline, self.num_frames)
        if self.fps is not None:
            count = max(math.ceil((timeline.end - start - TIME_TOLERANCE) * self.fps), 1)
            if count > MAX_FRAMES:
                raise ValueError(f"fps={self.fps:g} gives over {MAX_FRAMES:,} frames; lower it, or set start and end")
            return start + np.arange(count) / self.fps
        if self.timestamps is None:
            return timeline.frame_times
        if callable(self.timestamps):
            return np.asarray(self.timestamps(timeline), dtype=float)

        times = np.asarray(self.timestamps, dtype=float)
        if times.ndim != 1 or not 0 < len(times) <= MAX_FRAMES:
            raise ValueError(f"timestamps must be a list of 1 to {MAX_FRAMES:,} times in seconds")
        inside = (times >= start) & (times <= timeline.end + TIME_TOLERANCE)
        if not inside.all():
            raise ValueError(f"timestamps must lie from {start:g} to {timeline.end:g} s, got {times[~inside][0]:g}")
        return times
