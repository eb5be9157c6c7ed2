"""Digests of videos and tables, by which a resumed run notices that a file has changed under the same name."""

import hashlib
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import requests
import xxhash
from huggingface_hub import HfFileSystem, cached_assets_path

from ..feedback import progress
from ..files import written_whole
from ..media import VideoError, fingerprint, open_source
from ..media.sidecars import subtitle_files_beside
from ..media.sources import DOWNLOAD_TIMEOUT, is_url
from .rows import ROWS_PER_READ, Segment, Table, iterate_rows

LARGE_FILE_BYTES = 16 * 2**20
READING_THREADS = 8


def data_digest(table: Table) -> str:
    """A digest of a table's cells and of its videos' content, wherever the videos are."""
    videos = video_digests(table)
    digest = xxhash.xxh3_128()
    for row in iterate_rows(table):
        cells = row | {"video": videos[Segment.of(row).name]}
        digest.update(ascii(cells).encode())
    return digest.hexdigest()


def video_digests(table: Table) -> dict[str, str | None]:
    """The `video_digest` of each video in a table, by the video's name."""
    digests = {}
    with ThreadPoolExecutor(READING_THREADS) as threads:
        pending = []
        for row in progress(iterate_rows(table), "Checking videos", "row", len(table)):
            name = Segment.of(row).name
            if name not in digests:
                digests[name] = threads.submit(video_digest, row["video"])
                pending.append(digests[name])
            # Rows can hold whole videos, so only a few may wait for a thread.
            if len(pending) > ROWS_PER_READ:
                pending.pop(0).result()
    return {name: digest.result() for name, digest in digests.items()}


def video_digest(video: Any) -> str | None:
    """A digest that changes when the video or its subtitle file does. None if the video cannot be read."""
    try:
        return _source_digest(video)
    except OSError, ValueError:
        return None


def file_digest(path: Path) -> str:
    """A digest of all of a file's bytes, so a copy has the same one. A large file is read only once."""
    status = path.stat()
    if status.st_size <= LARGE_FILE_BYTES:
        return _hash_file(path)

    # The digest is cached on disk by the file's version. Every write changes ctime, even if mtime is set back.
    version = f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    with suppress(OSError):
        if remembered := _digest_file(version).read_text(encoding="utf-8"):
            return remembered
    digest = _hash_file(path)
    with suppress(OSError), written_whole(_digest_file(version)) as partial:  # the cache may be read-only
        partial.write_text(digest, encoding="utf-8")
    return digest


def _source_digest(video: Any) -> str:
    if isinstance(video, Mapping) and video.get("bytes") is None:
        video = video.get("path")

    if is_url(video):
        if entity_tag := _entity_tag(video):
            return _combine([entity_tag])
    elif isinstance(video, str) and video.startswith("hf://"):
        return _combine([HfFileSystem().info(video).get("blob_id", video)])
    elif isinstance(video, str | os.PathLike):
        return _path_digest(Path(video).expanduser())
    elif isinstance(video, list | tuple) and all(isinstance(frame, str | os.PathLike) for frame in video):
        return _combine([_source_digest(frame) for frame in video])

    with open_source(video) as opened:
        return fingerprint(opened)


def _path_digest(path: Path) -> str:
    if path.is_dir():
        # The names are included because they set the order of the frames.
        frames = sorted(filter(Path.is_file, path.iterdir()))
        return _combine([f"{frame.name} {file_digest(frame)}" for frame in frames if not frame.name.startswith(".")])
    if not path.is_file():
        raise VideoError(f"{path}: is not a file")

    digests = [file_digest(path)]
    # Subtitles that cannot be used are reported by the models that read them.
    with suppress(VideoError):
        digests += map(file_digest, subtitle_files_beside(path))
    return _combine(digests)


def _entity_tag(url: str) -> str | None:
    """The ETag header, which saves a download. This uses GET because signed URLs refuse HEAD."""
    with requests.get(url, stream=True, timeout=DOWNLOAD_TIMEOUT) as response:
        response.raise_for_status()
        return response.headers.get("ETag")


def _digest_file(version: str) -> Path:
    return cached_assets_path("video-llms", subfolder="digests") / version


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]


def _combine(parts: list[str]) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(parts).encode())
