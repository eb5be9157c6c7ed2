"""Decode a sound track onto the picture's clock, through gaps, damage and changes of format."""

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
RUN_UP_SECONDS = 1.0  # a decoder's first samples after a seek are wrong
MAX_DRIFT_SECONDS = 0.05  # timestamps are rounded and jittery, so only a larger step is a gap
MAX_STRAY_PACKETS = 100  # a few packets stamped after the window may be garbled; this many mean that it is over


@dataclass(frozen=True)
class SoundFormat:
    """A sample rate, and FFmpeg's name for a layout of channels."""

    rate: int
    layout: str


@dataclass(frozen=True)
class Block:
    """float32 `(channels, samples)`, and when they start."""

    seconds: float
    samples: np.ndarray


def sound_end(video: EncodedVideo) -> float | None:
    """When the sound ends, in seconds of playback. None if there is no sound track."""
    video.cached(check_zero_tail)
    for recording in reversed(recordings_in_turn(video)):
        if (end := recording.source.cached(_track_end)) is not None:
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
        # The file's own clock, at the start of the window.
        clock = recording.source.cached(playback_origin) - recording.start + start
        stop = round((last - start) * rate)
        for block in _decode(recording.source, sound_format, clock + first - start, clock + last - start):
            position = round((block.seconds - clock) * rate)
            # A gap before the block is filled. Where it overlaps what has played, or the window's edges, it is cut.
            resume = min(max(position, round((first - start) * rate), played), stop)
            yield from _silence(channels, resume - played, rate)
            samples = block.samples[:, max(resume - position, 0) : max(stop - position, 0)]
            played = resume + samples.shape[1]
            if samples.size:
                yield samples
    yield from _silence(channels, round((end - start) * rate) - played, rate)


def _silence(channels: int, count: int, block_size: int) -> Iterator[np.ndarray]:
    for done in range(0, count, block_size):
        yield np.zeros((channels, min(block_size, count - done)), np.float32)


def _track_end(video: EncodedVideo) -> float | None:
    with open_streams(video) as container:
        stream = container.streams.best("audio")
        if stream is None:
            return None
        tick = float(stream.time_base)
        if stream.duration:
            end = ((stream.start_time or 0) + stream.duration) * tick
        else:  # Matroska, and anything recorded live, states no length for a stream.
            end = _last_end(read_only(container, [stream]), 0.0)
    if is_mpeg_stream(video):
        # FFmpeg's estimate stops at the last timestamp, which a dozen more packets may share.
        end = _last_end(_packets(video, end - RUN_UP_SECONDS, end + RUN_UP_SECONDS), end)
    return end - video.cached(playback_origin)


def _last_end(packets: Iterator[Any], least: float) -> float:
    ends = (
        float((packet.pts + (packet.duration or 0)) * packet.time_base) for packet in packets if packet.pts is not None
    )
    return max(ends, default=least)


def _decode(video: EncodedVideo, sound_format: SoundFormat, start: float, end: float) -> Iterator[Block]:
    """Blocks that cover `start` to `end`. All times are on the file's own clock."""
    stretch = None
    for seconds, frame in _frames(video, start - RUN_UP_SECONDS, end + BLOCK_SECONDS):
        if stretch is None or not stretch.continues_with(frame, seconds):
            if stretch is not None:
                yield from stretch.convert(None)
            if seconds is None:
                seconds = stretch.end if stretch else frame.time or 0.0
            stretch = _Stretch(frame, seconds, sound_format)
        try:
            yield from stretch.convert(frame)
        except av.FFmpegError:
            raise VideoError(f"{video.name}: FFmpeg cannot mix down its sound ({frame.layout.name})") from None
    if stretch is not None:
        yield from stretch.convert(None)


class _Stretch:
    """Frames in one format with no gap between them, which is all that one resampler can take."""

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
        """None ends the stretch, and gives what the resampler still holds."""
        if frame is not None:
            self.end += frame.samples / frame.sample_rate
        for converted in self._resampler.resample(frame):
            yield Block(self._next_block, converted.to_ndarray())
            self._next_block += converted.samples / self._rate


def _format_of(frame: Any) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _frames(video: EncodedVideo, start: float, end: float) -> Iterator[tuple[float | None, Any]]:
    """Decoded frames, each with its time if the file states one. A damaged packet is left out, as players do."""
    decoded = damaged = 0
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
            yield frame.time if is_stamped else None, frame
            is_stamped = False
    if damaged > decoded:
        raise VideoError(f"{video.name}: most of the sound is damaged")


def _packets(video: EncodedVideo, start: float, end: float) -> Iterator[Any]:
    """The sound's packets from about `start` to `end`."""
    origin = video.cached(playback_origin)
    back = 0.0
    while True:
        with open_streams(video) as container:
            stream = container.streams.best("audio")
            tick = float(stream.time_base)
            is_from_start = start - back <= origin
            if is_from_start or _seek(container, start - back):
                packets = read_only(container, [stream])
                first = next(packets)
                if is_from_start or (first.pts is not None and first.pts * tick <= start + BLOCK_SECONDS):
                    yield from _between(chain([first], packets), start / tick, end / tick)
                    return
        back = max(8 * back, 2.0)  # the seek failed, or landed late


def _seek(container: Any, seconds: float) -> bool:
    try:
        container.seek(round(seconds * av.time_base))
    except av.FFmpegError:
        return False
    return True


def _between(packets: Iterator[Any], first_tick: float, last_tick: float) -> Iterator[Any]:
    """A packet with no time goes with the one before it."""
    strays = 0
    is_inside = False
    for packet in packets:
        if packet.pts is not None:
            is_late = packet.pts >= last_tick
            is_inside = packet.pts + (packet.duration or 0) >= first_tick and not is_late
            strays = strays + 1 if is_late else 0
        if strays > MAX_STRAY_PACKETS:
            return
        if is_inside:
            yield packet
