"""`load_video`, through which every model reads its frames."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from . import idle_players
from .arrays import FrameVideo
from .clip import Clip, VideoError
from .decoding import FileVideo
from .images import ImageFiles, ImageVideo
from .joined import JoinedVideo
from .joins import split_recordings
from .sampling import Sampler, Sampling, Timestamps
from .sources import VideoSource, clear_cached_results, open_source
from .zeros import check_zero_tail

DEFAULT_MAX_BYTES = 2 * 2**30

Video = FileVideo | JoinedVideo | FrameVideo | ImageVideo
FrameTransform = Callable[[torch.Tensor], torch.Tensor]


def load_video(
    source: VideoSource,
    num_frames: int | None = None,
    *,
    fps: float | None = None,
    timestamps: Timestamps | Sampler | None = None,
    start: float | None = None,
    end: float | None = None,
    transform: FrameTransform | None = None,
    frame_rate: float | None = None,
    max_bytes: int = DEFAULT_MAX_BYTES,
) -> Clip:
    """Read frames by playback time, as a player displays them.

    Give one of `num_frames`, `fps` and `timestamps`, or none of them for every frame.

    Args:
        source: A path, an http(s) URL, bytes, an open file, a `datasets.Video` value, an array or tensor of shape
            `(T, 3, H, W)` or `(T, H, W, 3)`, a list of frames, a folder of images, a list of their paths, or a `Clip`.
        num_frames: Exactly this many frames, one from the middle of each equal part. In a long part, a keyframe near
            the middle serves instead. Short videos repeat frames.
        fps: This many frames for each second, the first at `start`.
        timestamps: The frames on screen at these times, in this order; or a function from a `Timeline` to such times.
        start: Where sampling begins, in seconds.
        end: Where sampling stops, in seconds, if the video lasts that long.
        transform: Applied to each `(3, H, W)` frame as it is decoded, so that full-size frames never pile up.
        frame_rate: Frames per second of an array, a list or a folder, which have no times. 24 by default.
        max_bytes: The most memory that the returned frames may take.

    Raises:
        VideoError: The video is missing, broken or a playlist, or the request does not fit it or `max_bytes`.

    Example:
        >>> clip = load_video("clip.mp4", num_frames=8, start=1, end=3)
        >>> clip.frames.shape[:2]
        torch.Size([8, 3])
    """
    sampling = Sampling(num_frames, fps, timestamps, start, end)
    with open_video(source, frame_rate) as video:
        times = sampled_times(video, sampling)
        # Frames are decoded in the order of time, and stored in the order that was asked for.
        order = np.argsort(times, kind="stable")
        frames = torch.empty(0)
        shown_at = [0.0] * len(times)
        for position, (frame, seconds) in zip(order.tolist(), video.frames_at(times[order]), strict=True):
            if transform:
                frame = transform(frame)
            if not len(frames):
                frames = _allocate(video.name, frame, len(times), max_bytes)
            frames[position] = frame
            shown_at[position] = seconds
        return Clip(frames, shown_at, video.timeline.end)


def video_duration(
    source: VideoSource, start: float | None = None, end: float | None = None, frame_rate: float | None = None
) -> float:
    """When the video ends, or `end` if that is sooner. A bad video, `start` or `end` raises as in `load_video`."""
    with open_video(source, frame_rate) as video:
        sampled_times(video, Sampling(1, start=start, end=end))  # refuses a start past the end
        return min(video.timeline.end, end or video.timeline.end)


@contextmanager
def open_video(source: VideoSource, frame_rate: float | None = None) -> Iterator[Video]:
    """Open a video to read its frames one at a time. It has a `timeline`, a `size`, and `frames_at(times)`."""
    with open_source(source, frame_rate) as opened:
        if isinstance(opened, Clip):
            yield FrameVideo(opened)
        elif isinstance(opened, ImageFiles):
            yield ImageVideo(opened)
        else:
            opened.cached(check_zero_tail)
            recordings = split_recordings(opened)
            yield FileVideo(recordings[0]) if len(recordings) == 1 else JoinedVideo(opened)


def clear_cache() -> None:
    """Forget the indexes and decoders of recently read files. A file that changes is noticed without this."""
    clear_cached_results()
    idle_players.clear()


def sample_frames(video: Video, default_fps: float, **sampling: Any) -> np.ndarray:
    """The distinct numbers of the frames that `sampling` picks. With `fps`, the window's last frame is added."""
    if all(sampling.get(name) is None for name in ("num_frames", "fps", "timestamps")):
        sampling["fps"] = default_fps
    times = sampled_times(video, Sampling(**sampling))
    if sampling.get("fps"):
        every_frame = sampled_times(video, Sampling(start=sampling.get("start"), end=sampling.get("end")))
        times = np.append(times, every_frame[-1])
    return np.unique([video.timeline.index_at(time) for time in times])


def sampled_times(video: Video, sampling: Sampling) -> np.ndarray:
    """The times that `sampling` picks. An error names the video."""
    try:
        return sampling.times(video.timeline)
    except ValueError as error:
        raise VideoError(f"{video.name}: {error}") from None


def _allocate(name: str, frame: torch.Tensor, count: int, max_bytes: int) -> torch.Tensor:
    if count * frame.nbytes > max_bytes:
        raise VideoError(
            f"{name}: {count:,} frames of {frame.shape[-1]}x{frame.shape[-2]} need {count * frame.nbytes / 2**20:,.0f} "
            f"MiB, over the budget of {max_bytes / 2**20:,.0f} MiB. Ask for at most {max_bytes // frame.nbytes:,} "
            "with num_frames, fps, or start and end, or raise max_bytes."
        )
    return frame.new_empty(count, *frame.shape)
