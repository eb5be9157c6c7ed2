"""Open any source of video as one of three kinds: a seekable file, a list of image files, or frames in memory."""

import io
import os
import stat
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeGuard, cast
from urllib.parse import urlsplit

import numpy as np
import requests
import torch
import xxhash
from cachetools import LRUCache
from PIL import Image
lazy from datasets import Video as VideoFeature
lazy from datasets.utils.file_utils import xopen

from .arrays import as_clip
from .clip import Clip, VideoError, checked_frame_rate
from .images import ImageFiles
from .stills import frames_in_folder, frames_in_list, is_still_image
from .views import FileView

MAX_DOWNLOAD_BYTES = 32 * 2**30
DOWNLOAD_TIMEOUT = 30
CHUNK_BYTES = 2**20
HASHED_BYTES = 16 * 2**20  # a larger file is identified by this much of its start, and by its inode, size and times
CACHED_FILES = 32

# The results of functions that analyse one file, by the function's name.
type Results = dict[str, Any]

_results_by_fingerprint: LRUCache[str, Results] = LRUCache(CACHED_FILES)
_results_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # a data loader's worker must not inherit the lock while another thread holds it
    os.register_at_fork(
        before=_results_lock.acquire, after_in_parent=_results_lock.release, after_in_child=_results_lock.release
    )


@dataclass(frozen=True)
class EncodedVideo:
    """A seekable video file.

    Attributes:
        name: What to call it in errors. FFmpeg is given the bytes, and never the name.
        file: Its position means nothing: each reader seeks before it reads.
        status: Set only if the file was opened by its path.
    """

    name: str
    file: IO[bytes]
    status: os.stat_result | None = None
    _results: Results = field(default_factory=dict, repr=False, compare=False)

    def once[Result](self, analyse: Callable[[EncodedVideo], Result]) -> Result:
        """Return `analyse(self)`, computed only once while the file is open."""
        return self._remember(analyse, self._results)

    def cached[Result](self, analyse: Callable[[EncodedVideo], Result]) -> Result:
        """As `once`, but the result also serves when the same file is opened again, such as for a table's next row.

        The result must be small, must depend only on the file's content, and must not refer to the open file.
        """
        return self._remember(analyse, self.once(_cached_results))

    def part(self, start: int, stop: int) -> EncodedVideo:
        """A range of the file's bytes, as a file of its own. Its cached results are kept with the whole file's."""
        part = EncodedVideo(self.name, cast(IO[bytes], FileView(self.file, start, stop)))
        part._results[_cached_results.__qualname__] = self.once(_cached_results).setdefault(f"{start}-{stop}", {})
        return part

    def _remember[Result](self, analyse: Callable[[EncodedVideo], Result], results: Results) -> Result:
        name = analyse.__qualname__
        if name not in results:
            results.setdefault(name, analyse(self))  # if two threads race, both get the first result
        return results[name]


def _cached_results(video: EncodedVideo) -> Results:
    # The fingerprint of any other source would take a further pass over all of it, perhaps across a network.
    if not (video.status or isinstance(video.file, io.BytesIO)):
        return {}
    key = fingerprint(video)
    with _results_lock:
        return _results_by_fingerprint.setdefault(key, {})


def clear_cached_results() -> None:
    with _results_lock:
        _results_by_fingerprint.clear()


OpenedSource = EncodedVideo | ImageFiles | Clip
VideoSource = str | os.PathLike | bytes | IO[bytes] | Mapping | Sequence | np.ndarray | torch.Tensor | OpenedSource


def is_frame(item: object) -> bool:
    """Whether a list of these is one video, rather than a batch of videos."""
    if is_path(item):
        return is_still_image(item)
    return isinstance(item, Image.Image) or getattr(item, "ndim", None) in (2, 3)


@contextmanager
def open_source(source: VideoSource, frame_rate: float | None = None) -> Iterator[OpenedSource]:
    """Open a video. The result is itself a source, so a URL can be fingerprinted and read from one download."""
    with ExitStack() as stack:
        yield _open(source, frame_rate, stack)


def fingerprint(video: OpenedSource) -> str:
    """A digest that changes whenever the video does."""
    if isinstance(video, EncodedVideo):
        return video.once(_file_digest)
    if isinstance(video, ImageFiles):
        return _images_digest(video)
    digest = xxhash.xxh3_128(repr((video.frames.shape, video.timestamps, video.duration)).encode())
    for frame in video.frames:
        digest.update(frame.contiguous().cpu().numpy().data)
    return digest.hexdigest()


def _file_digest(video: EncodedVideo) -> str:
    digest = xxhash.xxh3_128()
    video.file.seek(0)
    if video.status and video.status.st_size > HASHED_BYTES:
        digest.update(_file_version(video.status))
        digest.update(video.file.read(HASHED_BYTES))
    else:
        for chunk in _chunks(video.file):
            digest.update(chunk)
    return digest.hexdigest()


def _images_digest(images: ImageFiles) -> str:
    digest = xxhash.xxh3_128(repr(images.frame_rate).encode())
    try:
        statuses = [path.stat() for path in images.paths]
        is_large = sum(status.st_size for status in statuses) > HASHED_BYTES
        for path, status in zip(images.paths, statuses, strict=True):
            digest.update(_file_version(status) if is_large else xxhash.xxh3_128_digest(path.read_bytes()))
    except OSError as error:
        raise VideoError(f"{error.filename}: {error.strerror}") from None
    return digest.hexdigest()


def _file_version(status: os.stat_result) -> bytes:
    """Stands for the content of a large file, which would take longer to hash than a follow-up takes to answer.

    Every write changes ctime, even if the size stays the same and mtime is set back.
    """
    return repr((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode()


def is_path(source: object) -> TypeGuard[str | os.PathLike]:
    return isinstance(source, os.PathLike) or (isinstance(source, str) and "://" not in source)


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def public_url(url: str) -> str:
    """A URL without its password or signed query, which must stay out of messages and results."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _open(source: Any, frame_rate: float | None, stack: ExitStack) -> OpenedSource:
    if _is_video_decoder(source):
        # A `datasets.Video` column yields decoders, and can turn them back into a path or bytes.
        with suppress(NotImplementedError):  # the decoder is not from a data set, and is refused below
            source = VideoFeature().encode_example(source)
    if isinstance(source, OpenedSource):
        return source
    if isinstance(source, Mapping) and source.get("bytes") is not None:
        return EncodedVideo(source.get("path") or "<bytes>", io.BytesIO(source["bytes"]))
    if isinstance(source, Mapping) and source.get("path"):
        return _open_dataset_path(source["path"], frame_rate, stack)
    if isinstance(source, bytes | bytearray | memoryview):
        return EncodedVideo("<bytes>", io.BytesIO(source))
    if is_url(source):
        return _download(source, stack)
    if isinstance(source, str) and source.startswith("hf://"):
        return _open_dataset_path(source, frame_rate, stack)
    if isinstance(source, str | os.PathLike):
        return _open_path(Path(source), frame_rate, stack)
    if hasattr(source, "read"):
        return _borrow(source, stack)
    if isinstance(source, list | tuple) and source and all(map(is_path, source)):
        paths = frames_in_list(source)
        return ImageFiles(f"<frames from {paths[0]}>", paths, checked_frame_rate(frame_rate))
    if isinstance(source, list | tuple | np.ndarray | torch.Tensor):
        return as_clip(source, frame_rate)
    raise VideoError(
        f"Cannot read a video from a {type(source).__name__}. Pass a path, an http(s) URL, bytes, an open file, "
        "a datasets.Video value, an array, or a list or folder of frames."
    )


def _is_video_decoder(source: object) -> bool:
    # There can be no decoder unless torchcodec has been imported, and frames in memory must not need it.
    torchcodec = sys.modules.get("torchcodec")
    return torchcodec is not None and isinstance(source, torchcodec.decoders.VideoDecoder)


def _open_path(path: Path, frame_rate: float | None, stack: ExitStack) -> OpenedSource:
    try:
        mode = path.expanduser().stat().st_mode
        if stat.S_ISDIR(mode):
            return ImageFiles(str(path), frames_in_folder(path), checked_frame_rate(frame_rate))
        # Checked first, because opening a named pipe would wait for ever.
        if not stat.S_ISREG(mode):
            raise VideoError(f"{path}: is a device or pipe, not a video file")
        # A GIF is always read as a video, because even a single frame has a duration.
        if path.suffix.lower() != ".gif" and is_still_image(path):
            return ImageFiles(str(path), frames_in_list([path]), checked_frame_rate(frame_rate))
        file = stack.enter_context(path.expanduser().open("rb"))
    except OSError as error:
        raise VideoError(f"{path}: {error.strerror}") from None
    return EncodedVideo(str(path), file, os.fstat(file.fileno()))


def _open_dataset_path(path: str, frame_rate: float | None, stack: ExitStack) -> OpenedSource:
    if not path.startswith(("hf://", "zip://")):
        return _open(path, frame_rate, stack)

    try:  # streamed data sets point into the Hub and into archives
        return EncodedVideo(path, stack.enter_context(xopen(path, "rb")))
    except OSError as error:
        raise VideoError(f"{path}: {error}") from None


def _borrow(file: Any, stack: ExitStack) -> EncodedVideo:
    """Use the caller's open file. It is not closed, and its position is restored afterwards."""
    name = str(getattr(file, "name", "<open file>"))
    if isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
        raise VideoError(f"{name}: the file must be open in binary mode ('rb')")
    if not (hasattr(file, "seekable") and file.seekable()):
        return _spool(name, _chunks(file), stack)
    stack.callback(file.seek, file.tell())
    return EncodedVideo(name, file)


def _download(url: str, stack: ExitStack) -> EncodedVideo:
    name = public_url(url)
    try:
        with requests.get(url, stream=True, timeout=DOWNLOAD_TIMEOUT) as response:
            if not response.ok:
                raise VideoError(f"{name}: the server answered {response.status_code} {response.reason}")
            _check_download_size(name, int(response.headers.get("Content-Length", 0)))
            return _spool(name, response.iter_content(CHUNK_BYTES), stack)
    except requests.RequestException as error:
        raise VideoError(f"{name}: the download failed ({type(error).__name__})") from None


def _spool(name: str, chunks: Iterable[bytes], stack: ExitStack) -> EncodedVideo:
    """Copy a stream to a temporary file, because decoding needs to seek."""
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    for chunk in chunks:
        file.write(chunk)
        _check_download_size(name, file.tell())
    return EncodedVideo(name, file)


def _check_download_size(name: str, size: int) -> None:
    if size > MAX_DOWNLOAD_BYTES:
        raise VideoError(f"{name}: is over {MAX_DOWNLOAD_BYTES // 2**30} GiB; save it to a file and pass the path")


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK_BYTES), b"")
