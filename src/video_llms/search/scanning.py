"""Read a stretch of video once, into short segments that each have one frame to stand for them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torchvision.transforms.v2.functional import resize

from ..media import Video
from .shots import NEIGHBOURS, MarkedFrame, mark_cuts

SCAN_RATE = 4  # frames a second that are looked at for cuts
# A block is what is stored at once. It comes out the same whichever blocks are read with it.
BLOCK_SECONDS = 60
# A frame is considered this often, so that a fixed camera cannot miss an event of two seconds.
STEP_SECONDS = 2
# It is kept if some cell of its thumbnail has changed by this share of full brightness, which a codec's noise does not.
MIN_CHANGE = 0.03
# In a shot that keeps moving, frames that are closer together than this cost time and find no more.
MIN_GAP_SECONDS = 3.5
KEPT_PIXELS = 640  # on the longer side: more than an encoder takes, and few enough that a block stays small


@dataclass
class Segment:
    """A part of one shot, over which the picture changes little. Times are in seconds.

    Attributes:
        end: The end of the last frame that was seen to be in it, so the next segment may start a little later.
        frame_time: When the frame that stands for it is shown.
    """

    start: float
    end: float
    frame_time: float
    starts_shot: bool


@dataclass(frozen=True)
class Block:
    """
    Attributes:
        frames: One for each segment.
    """

    number: int
    segments: list[Segment]
    frames: list[torch.Tensor]


def scan_blocks(video: Video, numbers: range) -> Iterator[Block]:
    """Consecutive blocks, in one pass."""
    # The frames beyond both ends are only context, for finding the cuts near those ends.
    margin = (NEIGHBOURS + 1) / SCAN_RATE
    start = max(numbers.start * BLOCK_SECONDS - margin, 0)
    end = min(numbers.stop * BLOCK_SECONDS + margin, video.timeline.end)
    times = np.arange(round(start * SCAN_RATE), max(np.ceil(end * SCAN_RATE), 1)) / SCAN_RATE
    pixels = (frame for frame, _ in video.frames_at(times))
    frames = mark_cuts(zip(pixels, times.tolist(), strict=True))
    for number, block_frames in groupby(frames, key=lambda frame: int(frame.seconds // BLOCK_SECONDS)):
        if number in numbers:
            yield _make_block(video, number, block_frames)


def _make_block(video: Video, number: int, frames: Iterable[MarkedFrame]) -> Block:
    block = Block(number, [], [])
    kept = None
    for step in _steps(frames):
        middle = step[len(step) // 2]
        end = _end_of(video, step[-1])
        if kept is None or step[0].starts_shot or _shows_more(middle, kept):
            starts_shot = step[0].starts_shot or step[0].seconds == 0
            block.segments.append(Segment(step[0].seconds, end, middle.seconds, starts_shot))
            block.frames.append(shrunk(middle.pixels, KEPT_PIXELS))
            kept = middle
        else:
            block.segments[-1].end = end
    return block


def _steps(frames: Iterable[MarkedFrame]) -> Iterator[list[MarkedFrame]]:
    """Runs of frames that last up to two seconds, and never cross a cut."""
    step: list[MarkedFrame] = []
    for frame in frames:
        if step and (frame.starts_shot or len(step) == STEP_SECONDS * SCAN_RATE):
            yield step
            step = []
        step.append(frame)
    yield step


def _shows_more(frame: MarkedFrame, kept: MarkedFrame) -> bool:
    if frame.seconds - kept.seconds < MIN_GAP_SECONDS:
        return False
    return bool((frame.thumbnail - kept.thumbnail).abs().max() > MIN_CHANGE)


def shrunk(pixels: torch.Tensor, max_side: int) -> torch.Tensor:
    """The frame in its own shape, with neither side over `max_side`."""
    scale = max_side / max(pixels.shape[-2:])
    if scale >= 1:
        return pixels
    return resize(pixels, [max(round(side * scale), 1) for side in pixels.shape[-2:]])


def _end_of(video: Video, frame: MarkedFrame) -> float:
    """The frames between this one and the next that was looked at may belong to another shot, so they are left out."""
    timeline = video.timeline
    next_sample = frame.seconds + 1 / SCAN_RATE
    following = timeline.index_at(frame.seconds) + 1
    if next_sample >= timeline.end or following == len(timeline.frame_times):
        return min(next_sample, timeline.end)
    return min(next_sample, float(timeline.frame_times[following]))
