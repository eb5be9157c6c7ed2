"""Clients' videos on disk.

The engine knows a large file by its inode. So equal content is kept as one file, and a follow-up question that sends
the video again finds it in the engine's cache.
"""

import hashlib
import secrets
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cachetools import LRUCache

from ..media import VideoError, video_duration
from .errors import field_error
from .settings import MEGABYTE, ServerSettings

STORED_VIDEOS = 8  # the store has room for this many videos of the largest size


@dataclass(frozen=True, eq=False)
class StoredVideo:
    """Its file is deleted once neither the store nor any request refers to it."""

    path: Path
    size: int


class VideoStore:
    """When it is full, the videos that were used longest ago go. Any thread may use it."""

    def __init__(self, folder: Path, settings: ServerSettings) -> None:
        self.folder = folder
        self.settings = settings
        self._by_content: weakref.WeakValueDictionary[str, StoredVideo] = weakref.WeakValueDictionary()
        # An upload is kept under its id, and any other video under its path. Each counts as at least a megabyte, which
        # bounds the number of files too.
        self._kept: LRUCache[str | Path, StoredVideo] = LRUCache(
            STORED_VIDEOS * settings.max_video_bytes, lambda video: max(video.size, MEGABYTE)
        )
        self._lock = threading.Lock()

    def add(self, chunks: Iterable[bytes], param: str) -> StoredVideo:
        """A video that came with a question. `param` is the field that it came in."""
        video = self._save(chunks, param)
        with self._lock:
            self._kept[video.path] = video
        return video

    def add_upload(self, chunks: Iterable[bytes]) -> str:
        """Returns its id, which cannot be guessed."""
        video = self._save(chunks, "file")
        file_id = f"file-{secrets.token_hex(16)}"
        with self._lock:
            self._kept[file_id] = video
        return file_id

    def find_upload(self, file_id: str) -> StoredVideo | None:
        with self._lock:
            return self._kept.get(file_id)

    def delete_upload(self, file_id: str) -> bool:
        with self._lock:
            return self._kept.pop(file_id, None) is not None

    def _save(self, chunks: Iterable[bytes], param: str) -> StoredVideo:
        # The client's own name for the file is never used, so it cannot pose as another video's subtitles.
        path = self.folder / secrets.token_hex(16)
        try:
            digest = self._write(chunks, path, param)
            with self._lock:
                video = self._by_content.get(digest)
            if video is None:
                self._check(path, param)
                with self._lock:  # another request may have brought the same video meanwhile
                    video = self._by_content.setdefault(digest, StoredVideo(path, path.stat().st_size))
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        if video.path == path:
            weakref.finalize(video, path.unlink, missing_ok=True)
        else:
            path.unlink()
        return video

    def _write(self, chunks: Iterable[bytes], path: Path, param: str) -> str:
        digest = hashlib.sha256()
        with path.open("xb") as file:
            for chunk in chunks:
                if file.tell() + len(chunk) > self.settings.max_video_bytes:
                    raise field_error(param, f"the video is over {self.settings.max_upload:,} MB.", 413, "too_large")
                file.write(chunk)
                digest.update(chunk)
        return digest.hexdigest()

    def _check(self, path: Path, param: str) -> None:
        """The reader refuses a playlist here, which would have FFmpeg open other files or addresses."""
        try:
            minutes = video_duration(path) / 60
        except VideoError as error:
            raise field_error(param, str(error).removeprefix(f"{path}: "), code="invalid_video") from None
        if minutes > self.settings.max_minutes:
            cause = f"lasts {minutes:,.1f} minutes, and the server takes at most {self.settings.max_minutes:,}."
            raise field_error(param, cause, code="invalid_video")
