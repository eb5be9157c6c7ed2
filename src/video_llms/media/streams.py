"""Open a file with PyAV, for what torchcodec lacks: sound that changes format, subtitles, and packet positions."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

lazy import av

from .clip import VideoError
from .containers import check_container, is_mpeg_stream
from .sources import EncodedVideo, VideoSource, open_source
from .views import FileView

BROWSER_CODECS = {"mov": ("h264", "av1"), "matroska": ("vp8", "vp9", "av1")}  # by FFmpeg's name for MP4 and WebM
BUFFER_BYTES = 2**18


@contextmanager
def open_streams(video: EncodedVideo) -> Iterator[Any]:
    video.cached(check_container)
    try:
        with av.open(FileView(video.file), "r", buffer_size=BUFFER_BYTES) as container:
            yield container
    except av.FFmpegError as error:
        raise VideoError(f"{video.name}: is not a video, or is damaged ({error.strerror})") from None


def read_only(container: Any, streams: list[Any]) -> Iterator[Any]:
    """The packets of these streams. FFmpeg skips the others without demuxing them."""
    for stream in container.streams:
        if stream not in streams:
            stream.discard = av.stream.Discard.all
    while True:
        # In a transport stream, FFmpeg scans long damage a piece at a time, and asks to be called again.
        with suppress(av.error.BlockingIOError):
            yield from container.demux(streams)
            return


def plays_in_browser(source: VideoSource) -> bool:
    """Whether browsers support the container, the codec and the pixel format."""
    with open_source(source) as video:
        if not isinstance(video, EncodedVideo):
            return False
        with open_streams(video) as container:
            context = container.streams.best("video").codec_context
            container_name = container.format.name.partition(",")[0]
            is_known_codec = context.codec.canonical_name in BROWSER_CODECS.get(container_name, ())
            return is_known_codec and context.pix_fmt in ("yuv420p", "yuvj420p")


def playback_origin(video: EncodedVideo) -> float:
    """The time of the first frame on the file's own clock. Subtract it from the times of sound and subtitles."""
    with open_streams(video) as container:
        picture = container.streams.best("video")
        if picture is None or picture.start_time is None:
            return 0.0
        if is_mpeg_stream(video) and (seconds := _late_start(container, picture)) is not None:
            return seconds
        return float(picture.start_time * picture.time_base)


def _late_start(container: Any, picture: Any) -> float | None:
    """The time of the first frame that decodes, in a broadcast recorded from midway. None if it opens on a keyframe."""
    for number, packet in enumerate(read_only(container, [picture])):
        if number == 0 and packet.is_keyframe:
            return None
        with suppress(av.FFmpegError):
            if frames := packet.decode():
                return frames[0].time
    return None
