"""Which instants of a video to read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from .clip import TIME_TOLERANCE, Timeline

MAX_FRAMES = 1_000_000
SHORTEST_EVENT_SECONDS = 2.0  # sampling that is sure to catch an event this long stays sure to, whatever the shortcut
KEYFRAME_REACH = 1 / 3  # of a part's length, either side of its middle
COSTLY_PIXELS = 1280 * 720  # frames this large are worth moving a sample for in parts of over a second

Timestamps = Sequence[float] | np.ndarray
Sampler = Callable[[Timeline], Timestamps]


def evenly_spaced(timeline: Timeline, count: int) -> np.ndarray:
    """The middle of each of `count` equal parts of the timeline, or in a long part a keyframe near its middle.

    A keyframe costs one decode, and any other frame costs all those since the last keyframe.
    """
    part, keyframes = (timeline.end - timeline.start) / count, timeline.keyframe_times
    middles = timeline.start + (np.arange(count) + 0.5) * (timeline.end - timeline.start) / count
    if part <= (1 if timeline.frame_pixels >= COSTLY_PIXELS else SHORTEST_EVENT_SECONDS) or not len(keyframes):
        return middles
    reach = KEYFRAME_REACH * part
    if part <= SHORTEST_EVENT_SECONDS:
        reach = min(reach, (SHORTEST_EVENT_SECONDS - part) / 2)
    nearest = keyframes[np.searchsorted((keyframes[:-1] + keyframes[1:]) / 2, middles)]
    return np.where(np.abs(nearest - middles) <= reach, nearest, middles)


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
