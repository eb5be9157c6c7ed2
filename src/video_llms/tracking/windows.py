"""Read a video once, as short windows of sampled frames that never cross a cut."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise

import numpy as np
import torch

from ..feedback import progress
from ..media import Video
from ..search import DualEncoder
from ..search.scanning import shrunk
from ..search.shots import MarkedFrame, mark_cuts

WINDOW_SAMPLES = 40  # all the frames that are held at once
MAX_SIDE = 1280
SAME_SHOT_COSINE = 0.92


@dataclass
class Window:
    starts_shot: bool
    frame_ids: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    frames: list[torch.Tensor] = field(default_factory=list)

    def overlaps(self, spans: list[range]) -> bool:
        return any(span.start <= self.frame_ids[-1] and self.frame_ids[0] < span.stop for span in spans)


def read_windows(video: Video, spans: list[range], sampled: np.ndarray, encoder: DualEncoder) -> Iterator[Window]:
    """Every frame is looked at for cuts, so that a shot's first and last frames are known, and are sampled too.

    Args:
        spans: The numbers of the frames to read. Each span starts a shot.
        sampled: The numbers of the frames to keep.
    """
    frame_ids = list(chain.from_iterable(spans))
    frames = video.frames_at(video.timeline.frame_times[frame_ids])
    marked = mark_cuts(progress(frames, "Tracking", "frame", len(frame_ids)))
    wanted = set(sampled.tolist())
    span_starts = {span.start for span in spans}

    window = Window(starts_shot=True)
    for (frame_id, frame), following in pairwise(chain(zip(frame_ids, marked, strict=True), [None])):  # type: ignore[misc]
        ends_shot = following is None or following[0] in span_starts or _is_cut(frame, following[1], encoder)
        is_first = window.starts_shot and not window.frames
        if is_first or ends_shot or frame_id in wanted:
            window.frame_ids.append(frame_id)
            window.seconds.append(frame.seconds)
            window.frames.append(shrunk(frame.pixels, MAX_SIDE))
        if ends_shot or len(window.frames) == WINDOW_SAMPLES:
            yield window
            window = Window(starts_shot=ends_shot)


def _is_cut(before: MarkedFrame, after: MarkedFrame, encoder: DualEncoder) -> bool:
    """A jolt, a flash or a dropped frame changes the pixels as a cut does, but not what the picture shows."""
    if not after.starts_shot:
        return False
    first, second = encoder.encode_frames([before.pixels, after.pixels])
    return bool(first @ second < SAME_SHOT_COSINE)
