"""A file's streams through PyAV, for what torchcodec does not offer: subtitles, and writing at given times."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from .clip import VideoError
from .containers import check_container
from .sources import EncodedVideo, VideoSource, open_source

BROWSER_CODECS = {"mov": ("h264", "av1"), "matroska": ("vp8", "vp9", "av1")}  # by FFmpeg's name for MP4 and WebM


@contextmanager
def open_streams(video: EncodedVideo) -> Iterator[Any]:
    import av

    video.once(check_container)
    try:
        with av.open(_Cursor(video.file), "r") as container:
            yield container
    except av.FFmpegError as error:
        raise VideoError(f"{video.name}: is not a video, or is damaged ({error.strerror})") from None


def plays_in_browser(source: VideoSource) -> bool:
    with open_source(source) as video:
        if not isinstance(video, EncodedVideo):
            return False
        with open_streams(video) as container:
            picture = container.streams.best("video").codec_context
            known = BROWSER_CODECS.get(container.format.name.partition(",")[0], ())
            return picture.codec.canonical_name in known and picture.pix_fmt in ("yuv420p", "yuvj420p")


def playback_origin(container: Any) -> float:
    """When the picture starts on the file's own clock, which sound and subtitles count by."""
    picture = container.streams.best("video")
    return float(picture.start_time * picture.time_base) if picture and picture.start_time else 0.0


class _Cursor:
    """A place of its own in a file that a decoder may be reading too. It has no name to guess a format by."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0

    def read(self, size: int) -> bytes:
        with self._in_place():
            return self._file.read(size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self._in_place():
            return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._position

    @contextmanager
    def _in_place(self) -> Iterator[None]:
        theirs = self._file.tell()
        self._file.seek(self._position)
        try:
            yield
        finally:
            self._position = self._file.tell()
            self._file.seek(theirs)
