"""When each frame of a file is shown, found from one scan of its packets and from its first frame."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .clip import TIME_TOLERANCE, Timeline, VideoError
from .containers import is_mpeg_stream, is_program_stream
from .display import display_size
from .dolby_vision import check_base_layer
from .ffmpeg import ffmpeg_message
from .frame_decoder import DecodedFrame, FrameDecoder
from .packets import FrameIndex, scan_packets
from .sources import EncodedVideo

MAX_PIXELS = 16384 * 8192
MAX_REORDER_DELAY = 16  # the most frames that an H.264 or HEVC decoder may hold back
DEFAULT_FRAME_SECONDS = 1 / 25  # FFmpeg's own guess, for a stream that states no rate
MIN_DISTINCT_TIMESTAMPS = 0.75  # as a share of the frames; some recorders repeat one timestamp for many frames
# An MPEG program stream stamps a frame only every 0.7 s. After a seek, times are guesses until the next stamp.
PROGRAM_STREAM_PREROLL_SECONDS = 1.0

type Seconds = float | np.ndarray  # one time, or many


@dataclass(frozen=True, eq=False)
class StreamIndex:
    """What it takes to find a frame in a file.

    "Stream time" is the file's own clock, which need not start at zero. "Playback time" counts from the first frame.

    Attributes:
        timeline: The frames' playback times.
        size: The height and width at which frames are displayed.
        origin: The stream time at which playback starts.
        keyframes: The stream times to seek to. Empty for a stream without timestamps.
        frame_seconds: The usual duration of a frame.
        has_timestamps: If False, a frame's time is found by counting the frames before it.
        is_exact: Whether each frame has a timestamp of its own, which the decoder will give it too.
        preroll_seconds: How long before a frame decoding must start, for the frame's time to be right.
        has_separate_alpha: Whether transparency is stored beside the frames.
    """

    timeline: Timeline
    size: tuple[int, int]
    origin: float
    keyframes: np.ndarray
    frame_seconds: float
    has_timestamps: bool
    is_exact: bool
    preroll_seconds: float
    has_separate_alpha: bool

    def start_of_next_frame(self, frame_numbers: ArrayLike) -> Any:
        """The stream time of the frame after each of these. For the last frame, its own."""
        frame_times = self.timeline.frame_times
        return self.origin + frame_times[np.minimum(np.add(frame_numbers, 1), len(frame_times) - 1)]

    def keyframes_for(self, stream_time: float) -> np.ndarray:
        """The keyframes from which decoding can reach this time. The last is the nearest."""
        return self.keyframes[: self._count_keyframes_until(stream_time - self.preroll_seconds)]

    def has_keyframe_between(self, earlier: Seconds, later: Seconds) -> Any:
        """Whether the stream time `later` can be reached from a keyframe that comes after `earlier`."""
        return self._count_keyframes_until(later - self.preroll_seconds) > self._count_keyframes_until(earlier)

    def _count_keyframes_until(self, stream_time: Seconds) -> Any:
        return self.keyframes.searchsorted(stream_time + TIME_TOLERANCE, side="right")


def build_index(source: EncodedVideo, decoder: FrameDecoder) -> StreamIndex:
    """`decoder` must be new. It is left at the first frame, so that frame is decoded only once."""
    metadata = decoder.stream.metadata
    pixel_aspect = float(metadata.pixel_aspect_ratio or 1)
    pixels = (metadata.width or 0) * (metadata.height or 0)
    if pixels * max(pixel_aspect, 1) > MAX_PIXELS:
        raise VideoError(f"{source.name}: its frames are over {MAX_PIXELS:,} pixels; scale the video down")

    frames = _scan_frames(source, decoder.stream)
    frame_seconds = DEFAULT_FRAME_SECONDS
    if frames.durations.any():
        frame_seconds = float(np.median(frames.durations[frames.durations > 0]))
    has_timestamps = _are_usable(frames.times)

    first = _first_frame(source, decoder, frames.times.min() if has_timestamps else None)
    if first.raw.bit_depth > 8:  # the check opens the file again, so 8-bit video skips it
        check_base_layer(source)
    origin = first.raw.pts_seconds
    if not has_timestamps or math.isnan(origin):
        origin = frame_seconds  # frames are then counted, and the first is number one

    if has_timestamps:
        if not decoder.has_late_timestamps and _starts_at_first_packet(source, frames, origin):
            origin = min(origin, frames.times[0])
        frame_times = _playback_times(frames.times, origin, frame_seconds, decoder.has_late_timestamps)
        keyframes = frames.times[frames.is_keyframe]
    else:
        frame_times = frame_seconds * np.arange(len(frames.times))
        keyframes = np.empty(0)

    last_frame_seconds = frames.durations[-1] or frame_seconds
    timeline = Timeline(
        frame_times=frame_times,
        start=0.0,
        end=round(float(frame_times[-1] + last_frame_seconds), 6),
        keyframe_times=keyframes[keyframes >= origin] - origin,
        frame_pixels=pixels,
    )
    preroll_seconds = PROGRAM_STREAM_PREROLL_SECONDS if is_program_stream(source) else 0.0
    has_true_timestamps = has_timestamps and not decoder.has_late_timestamps and not preroll_seconds
    return StreamIndex(
        timeline=timeline.read_only(),
        size=display_size(first.raw, pixel_aspect),
        origin=origin,
        keyframes=keyframes,
        frame_seconds=frame_seconds,
        has_timestamps=has_timestamps,
        is_exact=has_true_timestamps and bool((np.diff(frames.times) > 2 * TIME_TOLERANCE).all()),
        preroll_seconds=preroll_seconds,
        has_separate_alpha=first.alpha is not None,
    )


def _scan_frames(source: EncodedVideo, stream: Any) -> FrameIndex:
    # The search for joined recordings has already read every packet of an MPEG stream.
    if is_mpeg_stream(source):
        packets_by_stream = source.once(scan_packets)
        if stream.index in packets_by_stream:
            return packets_by_stream[stream.index].index()

    try:
        scan = stream.scan()
    except RuntimeError as error:
        raise VideoError(f"{source.name}: the file is damaged ({ffmpeg_message(error)})") from None
    times = scan.pts_seconds.numpy()
    # torchcodec refuses to list the keyframes of a stream without timestamps.
    is_keyframe = np.zeros(len(times), bool) if np.isnan(times).all() else scan.is_key_frame.numpy()
    return FrameIndex(times, scan.duration_seconds.numpy(), is_keyframe)


def _are_usable(times: np.ndarray) -> bool:
    """Raw streams have no timestamps, and some recordings repeat theirs."""
    if not len(times) or np.isnan(times).any():
        return False
    return len(np.unique(times)) >= MIN_DISTINCT_TIMESTAMPS * len(times)


def _first_frame(source: EncodedVideo, decoder: FrameDecoder, expected_seconds: float | None) -> DecodedFrame:
    # The scan ends with a seek to the start, which does not always reach the first packet.
    if expected_seconds is not None:
        first = decoder.peek()
        if first is not None and first.raw.pts_seconds == expected_seconds:
            return first
    decoder.rewind()
    first = decoder.peek()
    if first is None:
        raise VideoError(f"{source.name}: no frame of its {decoder.parameters.codec} stream can be decoded")
    return first


def _starts_at_first_packet(source: EncodedVideo, frames: FrameIndex, first_decoded_seconds: float) -> bool:
    """Whether playback starts at the first packet, and not at the first frame that decodes.

    A recording that was cut starts with packets that do not decode, and a player skips them. Damage to the first
    frames looks similar, but must not shift the times of all the others.
    """
    if frames.is_keyframe[0]:
        return True
    undecoded_frames = int(np.searchsorted(frames.times, first_decoded_seconds))
    # An MPEG stream can be cut anywhere, so there a long wait for the first keyframe is normal.
    return undecoded_frames > MAX_REORDER_DELAY and not is_mpeg_stream(source)


def _playback_times(times: np.ndarray, origin: float, frame_seconds: float, has_late_timestamps: bool) -> np.ndarray:
    later_times = times[times > origin + TIME_TOLERANCE] - origin
    frame_times = np.concatenate([[0.0], later_times])
    if not has_late_timestamps:
        return frame_times
    # The frames that the decoder held back come out after the last packet's time.
    held_back = min(len(times) - len(frame_times), MAX_REORDER_DELAY)
    final_times = frame_times[-1] + frame_seconds * np.arange(1, held_back + 1)
    return np.concatenate([frame_times, final_times])
