"""Sample a video, and leave out the frames that add little to the one before."""

import math
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from .clip import TIME_TOLERANCE, Clip
from .reader import FrameTransform, open_video, sampled_times
from .sampling import SHORTEST_EVENT_SECONDS, Sampling
from .sources import VideoSource

# Frames are compared by their thumbnails. All differences are shares of full brightness.
THUMBNAIL_SIDE = 64
# A frame is still if no pixel of its thumbnail differs by this much. It is above a codec's noise, and below the change
# that one new letter makes on a slide.
STILL_THRESHOLD = 0.03
# A letter on a large screen is lost in a thumbnail, so a frame that seems still is also compared in blocks of 2 x 2.
STILL_DETAIL_THRESHOLD = 0.15
SAME_SHOT_THRESHOLD = 0.15  # for the mean difference between two thumbnails, at half their size


def load_changes(source: VideoSource, transform: FrameTransform, **sampling: Any) -> Clip:
    """As `load_video`, for ascending times, but without redundant frames.

    A frame is left out in two cases:

    - It is still: no part of it differs from the last frame that was kept.
    - The sample before it was kept and is in the same shot, and the samples are so close together that even a
      two-second event cannot hide in the gap.
    """
    frames = []
    timestamps = []
    kept_frame = torch.empty(0)
    kept_thumbnail = torch.full((3, THUMBNAIL_SIDE, THUMBNAIL_SIDE), math.inf)  # so the first frame always differs
    previous_was_kept = False
    with open_video(source) as video:
        times = sampled_times(video, Sampling(**sampling))
        may_skip_one = len(times) > 1 and 2 * np.diff(times).max() <= SHORTEST_EVENT_SECONDS + TIME_TOLERANCE
        for frame, seconds in video.frames_at(times):
            thumbnail = F.interpolate(frame[None], THUMBNAIL_SIDE, mode="bilinear", antialias=True)[0] / 255
            difference = thumbnail - kept_thumbnail
            is_same_shot = F.avg_pool2d(difference, 2).abs().mean() < SAME_SHOT_THRESHOLD
            is_redundant = is_same_shot and may_skip_one and previous_was_kept
            if not is_redundant and difference.abs().max() < STILL_THRESHOLD:
                is_redundant = _has_same_detail(frame, kept_frame)

            previous_was_kept = not is_redundant
            if not is_redundant:
                kept_thumbnail = thumbnail
                kept_frame = frame
                frames.append(transform(frame))
                timestamps.append(seconds)
        return Clip(torch.stack(frames), timestamps, video.timeline.end)


def _has_same_detail(frame: torch.Tensor, other: torch.Tensor) -> bool:
    limit = 255 * STILL_DETAIL_THRESHOLD
    # A block's mean can exceed the limit only if one of its pixels does, and that is quicker to check, in uint8.
    if (torch.maximum(frame, other) - torch.minimum(frame, other)).max() < limit:
        return True
    difference = frame.float() - other
    return bool(F.avg_pool2d(difference, 2, ceil_mode=True).abs().max() < limit)
