"""Re-encode a video as H.264 and AAC, with its timing and its sound. Only one frame is in memory at a time."""

import heapq
import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any

from PIL import Image
from torchvision.transforms.v2.functional import to_pil_image
lazy import av

from ..feedback import progress
from ..files import written_whole
from .clip import Timeline
from .colour import PYAV_MATRICES, colour_tags, usual_matrix
from .joins import split_recordings
from .reader import Video, open_video
from .sound import SoundFormat, play_sound, sound_end
from .sources import EncodedVideo, VideoSource, open_source
from .streams import open_streams

SUFFIXES = (".mp4", ".mov", ".mkv")
TIME_BASE = Fraction(1, 90_000)
AAC_LAYOUTS = {1: "mono", 6: "5.1"}  # by the number of channels; any other number becomes stereo

# A function that draws on a frame. It also gets the frame's number among those that are written.
type Painter = Callable[[Image.Image, int], None]


def encode_video(
    source: VideoSource,
    path: str | os.PathLike,
    start: float = 0.0,
    end: float = math.inf,
    paint: Painter | None = None,
) -> None:
    """Write the video as displayed, from `start` to `end` seconds. The cut is exact, wherever the keyframes are."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise ValueError(f"{path}: must end in {', '.join(SUFFIXES)}.")
    with ExitStack() as stack:
        opened = stack.enter_context(open_source(source))
        video = stack.enter_context(open_video(opened))
        partial_path = stack.enter_context(written_whole(path))
        output = stack.enter_context(av.open(str(partial_path.absolute()), "w"))

        window = video.timeline.window(start, min(end, video.timeline.end))
        streams = [_video_packets(video, window, paint, _add_video_stream(output, *video.size))]
        if isinstance(opened, EncodedVideo):
            last_sound = sound_end(opened)
            if last_sound and last_sound > start:
                streams.append(_sound_packets(opened, start, min(end, last_sound), output))
        for packet in heapq.merge(*streams, key=lambda packet: packet.pts * packet.time_base):
            output.mux(packet)


def _add_video_stream(output: Any, height: int, width: int) -> Any:
    # Without B-frames, every frame keeps its own duration, including the last.
    options = {"crf": "20", "preset": "veryfast", "bf": "0"}
    stream = output.add_stream("libx264", options=options | colour_tags(height, width))
    stream.time_base = TIME_BASE
    encoder = stream.codec_context
    encoder.time_base = TIME_BASE
    encoder.pix_fmt = "yuv420p"
    # Most players need both sides to be even.
    encoder.height = height + height % 2
    encoder.width = width + width % 2
    return stream


def _video_packets(video: Video, window: Timeline, paint: Painter | None, stream: Any) -> Iterator[Any]:
    times = window.frame_times
    # The first frame may have appeared before the window starts, so its pts is raised to 0.
    pts = [max(round((time - window.start) / TIME_BASE), 0) for time in (*times, window.end)]
    duration_by_pts = {start: end - start for start, end in pairwise(pts)}
    encoder = stream.codec_context
    matrix = PYAV_MATRICES[usual_matrix(*video.size)]

    def encode(frame: Any) -> Iterator[Any]:
        for packet in stream.encode(frame):
            packet.duration = duration_by_pts[packet.pts]
            yield packet

    for number, (pixels, _) in enumerate(progress(video.frames_at(times), "Writing", "frame", len(times))):
        if pts[number] >= pts[number + 1]:
            continue  # the frame is on screen for no time
        image = to_pil_image(pixels)
        if paint:
            paint(image, number)
        frame = av.VideoFrame.from_image(image).reformat(
            encoder.width, encoder.height, "yuv420p", dst_colorspace=matrix, dst_color_range="MPEG"
        )
        frame.pts = pts[number]
        frame.time_base = TIME_BASE
        yield from encode(frame)
    yield from encode(None)  # flushes the encoder


def _sound_packets(video: EncodedVideo, start: float, end: float, output: Any) -> Iterator[Any]:
    """The sound is re-encoded and not copied, because not every container can hold every codec."""
    sound_format = _closest_format(video)
    stream = output.add_stream("aac", rate=sound_format.rate, layout=sound_format.layout)

    def packets() -> Iterator[Any]:
        played = 0
        for samples in play_sound(video, sound_format, start, end):
            frame = av.AudioFrame.from_ndarray(samples.copy(), "fltp", sound_format.layout)
            frame.sample_rate = sound_format.rate
            frame.time_base = Fraction(1, sound_format.rate)
            frame.pts = played
            played += frame.samples
            yield from stream.encode(frame)
        yield from stream.encode(None)

    return packets()


def _closest_format(video: EncodedVideo) -> SoundFormat:
    """The format that the sound starts in, or the nearest one that every player supports."""
    with open_streams(split_recordings(video)[0]) as container:
        codec = getattr(container.streams.best("audio"), "codec_context", None)
        if codec is None:
            return SoundFormat(48_000, "stereo")
        rate = codec.rate if codec.rate in (44_100, 16_000) else 48_000
        return SoundFormat(rate, AAC_LAYOUTS.get(codec.channels, "stereo"))
