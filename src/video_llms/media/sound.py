"""Decode a sound track in step with the frames, despite gaps, damaged packets and changes of format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
lazy import av

from .clip import VideoError
from .containers import is_mpeg_stream
from .joined import recordings_in_turn
from .sources import EncodedVideo
from .streams import open_streams, playback_origin, read_only
from .zeros import check_zero_tail

BLOCK_SECONDS = 0.5
PREROLL_SECONDS = 1.0  # a decoder's first samples after a seek are wrong
MAX_DRIFT_SECONDS = 0.05  # timestamps are rounded and jittery, so only a larger step is a gap
# A few packets with timestamps after the window may just be corrupt. This many in a row mean that the window is over.
MAX_STRAY_PACKETS = 100


@dataclass(frozen=True)
class SoundFormat:
    """A sample rate, and FFmpeg's name for a layout of channels."""

    rate: int
    layout: str


@dataclass(frozen=True)
class Block:
    """float32 samples of shape `(channels, samples)`, and the time of the first."""

    seconds: float
    samples: np.ndarray


def sound_end(video: EncodedVideo) -> float | None:
    """When the sound ends, in seconds of playback. None if there is no sound track."""
    video.cached(check_zero_tail)
    for recording in reversed(recordings_in_turn(video)):
        end = recording.source.cached(_track_end)
        if end is not None:
            return min(recording.start + end, recording.end)
    return None


def play_sound(video: EncodedVideo, sound_format: SoundFormat, start: float, end: float) -> Iterator[np.ndarray]:
    """Consecutive `(channels, samples)` arrays from `start` to `end` seconds of playback. A gap is silence."""
    rate = sound_format.rate
    channels = av.AudioLayout(sound_format.layout).nb_channels
    played = 0
    for recording in recordings_in_turn(video):
        first = max(start, recording.start)
        last = min(end, recording.end)
        if first >= last or recording.source.cached(_track_end) is None:
            continue
        # The start of the window, on this recording's own clock.
        window_start = recording.source.cached(playback_origin) - recording.start + start
        # From here on, positions are counted in samples from the start of the window.
        first_position = round((first - start) * rate)
        stop_position = round((last - start) * rate)
        blocks = _decode(recording.source, sound_format, window_start + first - start, window_start + last - start)
        for block in blocks:
            block_position = round((block.seconds - window_start) * rate)
            # A gap before the block becomes silence. Whatever overlaps earlier sound or lies outside is cut off.
            resume_position = min(max(block_position, first_position, played), stop_position)
            yield from _silence(channels, resume_position - played, rate)
            keep_from = max(resume_position - block_position, 0)
            keep_until = max(stop_position - block_position, 0)
            samples = block.samples[:, keep_from:keep_until]
            played = resume_position + samples.shape[1]
            if samples.size:
                yield samples
    yield from _silence(channels, round((end - start) * rate) - played, rate)


def _silence(channels: int, count: int, block_size: int) -> Iterator[np.ndarray]:
    for done in range(0, count, block_size):
        yield np.zeros((channels, min(block_size, count - done)), np.float32)


def _track_end(video: EncodedVideo) -> float | None:
    """As `sound_end`, for one recording."""
    with open_streams(video) as container:
        stream = container.streams.best("audio")
        if stream is None:
            return None
        if stream.duration:
            end = ((stream.start_time or 0) + stream.duration) * float(stream.time_base)
        else:  # Matroska, and anything recorded live, states no length for a stream.
            end = _last_end(read_only(container, [stream]), 0.0)
    if is_mpeg_stream(video):
        # FFmpeg's estimate stops at the last timestamp, which a dozen more packets may share.
        end = _last_end(_packets(video, end - PREROLL_SECONDS, end + PREROLL_SECONDS), end)
    return end - video.cached(playback_origin)


def _last_end(packets: Iterator[Any], default: float) -> float:
    """When the last of these packets ends, in seconds."""
    timed_packets = (packet for packet in packets if packet.pts is not None)
    ends = (float((packet.pts + (packet.duration or 0)) * packet.time_base) for packet in timed_packets)
    return max(ends, default=default)


def _decode(video: EncodedVideo, sound_format: SoundFormat, start: float, end: float) -> Iterator[Block]:
    """Blocks that cover `start` to `end`. All times are on the file's own clock."""
    stretch = None
    for seconds, frame in _frames(video, start - PREROLL_SECONDS, end + BLOCK_SECONDS):
        if stretch is None or not stretch.continues_with(frame, seconds):
            if stretch is not None:
                yield from stretch.convert(None)
            if seconds is None:
                seconds = stretch.end if stretch else (frame.time or 0.0)
            stretch = _Stretch(frame, seconds, sound_format)
        try:
            yield from stretch.convert(frame)
        except av.FFmpegError:
            raise VideoError(f"{video.name}: FFmpeg cannot mix down its sound ({frame.layout.name})") from None
    if stretch is not None:
        yield from stretch.convert(None)


class _Stretch:
    """Consecutive frames in one format. A resampler handles neither a gap nor a new format, so each gets its own."""

    def __init__(self, first: Any, seconds: float, sound_format: SoundFormat) -> None:
        self.end = seconds
        self._input_format = _format_of(first)
        self._rate = sound_format.rate
        self._next_block = seconds
        block_size = math.ceil(self._rate * BLOCK_SECONDS)
        self._resampler = av.AudioResampler("fltp", sound_format.layout, self._rate, frame_size=block_size)

    def continues_with(self, frame: Any, seconds: float | None) -> bool:
        is_on_time = seconds is None or abs(seconds - self.end) <= MAX_DRIFT_SECONDS
        return is_on_time and _format_of(frame) == self._input_format

    def convert(self, frame: Any) -> Iterator[Block]:
        """Resample a frame. Pass None at the end, to flush the resampler."""
        if frame is not None:
            self.end += frame.samples / frame.sample_rate
        for converted in self._resampler.resample(frame):
            yield Block(self._next_block, converted.to_ndarray())
            self._next_block += converted.samples / self._rate


def _format_of(frame: Any) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _frames(video: EncodedVideo, start: float, end: float) -> Iterator[tuple[float | None, Any]]:
    """Decoded frames, each with its time if the file states one. A damaged packet is left out, as players do."""
    decoded = 0
    damaged = 0
    previous_position = None
    for packet in _packets(video, start, end):
        if packet.stream.codec_context is None:
            raise VideoError(f"{video.name}: the sound is in a codec that FFmpeg cannot decode")
        # Where the file stores several packets as one, FFmpeg guesses the times of all but the first.
        is_stamped = packet.pos not in (None, previous_position)
        previous_position = packet.pos
        try:
            frames = packet.decode()
        except av.FFmpegError:
            damaged += 1
            continue
        decoded += 1
        for frame in frames:
            seconds = frame.time if is_stamped else None
            yield seconds, frame
            is_stamped = False
    if damaged > decoded:
        raise VideoError(f"{video.name}: most of the sound is damaged")


def _packets(video: EncodedVideo, start: float, end: float) -> Iterator[Any]:
    """The sound's packets from about `start` to `end`."""
    origin = video.cached(playback_origin)
    seek_margin = 0.0
    while True:
        with open_streams(video) as container:
            stream = container.streams.best("audio")
            time_base = float(stream.time_base)
            is_from_start = start - seek_margin <= origin
            if is_from_start or _seek(container, start - seek_margin):
                packets = read_only(container, [stream])
                first = next(packets)
                is_in_time = first.pts is not None and first.pts * time_base <= start + BLOCK_SECONDS
                if is_from_start or is_in_time:
                    yield from _between(chain([first], packets), start / time_base, end / time_base)
                    return
        # The seek failed or landed late, so try again from further back.
        seek_margin = max(8 * seek_margin, 2.0)


def _seek(container: Any, seconds: float) -> bool:
    try:
        container.seek(round(seconds * av.time_base))
    except av.FFmpegError:
        return False
    return True


def _between(packets: Iterator[Any], first_pts: float, last_pts: float) -> Iterator[Any]:
    """The packets that overlap a range of pts. One with no pts is treated like the one before it."""
    strays = 0
    is_inside = False
    for packet in packets:
        if packet.pts is not None:
            is_late = packet.pts >= last_pts
            is_inside = packet.pts + (packet.duration or 0) >= first_pts and not is_late
            strays = strays + 1 if is_late else 0
        if strays > MAX_STRAY_PACKETS:
            return
        if is_inside:
            yield packet
