"""A file's streams through PyAV, for what torchcodec does not offer: sound that changes format, subtitles, packets."""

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
    """The packets of these streams. FFmpeg does not even unpack the others."""
    for stream in container.streams:
        if stream not in streams:
            stream.discard = av.stream.Discard.all
    while True:
        # In a transport stream, FFmpeg searches a long stretch of damage piece by piece, and asks to be called again.
        with suppress(av.error.BlockingIOError):
            yield from container.demux(streams)
            return


def plays_in_browser(source: VideoSource) -> bool:
    with open_source(source) as video:
        if not isinstance(video, EncodedVideo):
            return False
        with open_streams(video) as container:
            picture = container.streams.best("video").codec_context
            known = BROWSER_CODECS.get(container.format.name.partition(",")[0], ())
            return picture.codec.canonical_name in known and picture.pix_fmt in ("yuv420p", "yuvj420p")


def playback_origin(video: EncodedVideo) -> float:
    """When the picture starts on the file's own clock, which sound and subtitles count by."""
    with open_streams(video) as container:
        picture = container.streams.best("video")
        if picture is None or picture.start_time is None:
            return 0.0
        if is_mpeg_stream(video) and (seconds := _late_start(container, picture)) is not None:
            return seconds
        return float(picture.start_time * picture.time_base)


def _late_start(container: Any, picture: Any) -> float | None:
    """A broadcast that was joined midway starts at its first frame that decodes. None if it starts on a keyframe."""
    for number, packet in enumerate(read_only(container, [picture])):
        if number == 0 and packet.is_keyframe:
            return None
        with suppress(av.FFmpegError):
            if frames := packet.decode():
                return frames[0].time
    return None
