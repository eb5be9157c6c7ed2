"""Resolve a row's `video` cell to an absolute path or a URL."""

import os
import reprlib
from functools import lru_cache
from pathlib import Path
from typing import Any

import xxhash
from huggingface_hub import cached_assets_path

from ..files import written_whole
from ..media import is_frame_folder
from ..media.sources import is_url
from .columns import Row
from .errors import TableError


class VideoLocator:
    """Finds the videos of one table.

    Args:
        base: The folder that paths are relative to, or the id of the Hub data set that they are in.
        keep_embedded: Leave an embedded video in its row. A stream's videos would otherwise fill the disk.
    """

    def __init__(self, base: Path | str, keep_embedded: bool) -> None:
        self._base = base
        self._keep_embedded = keep_embedded
        # Rows on one video are usually close together.
        self._find = lru_cache(maxsize=4096)(self._find_path)

    def locate(self, row: Row) -> Any:
        """An absolute path or a URL, or a list of those for a list of frames."""
        video = row["video"]
        if isinstance(video, bytes):
            video = {"bytes": video, "path": None}
        if isinstance(video, dict):
            if self._keep_embedded:
                return video
            video = _extract(video["bytes"]) if video.get("bytes") else video["path"]

        located: str | list[str]
        if isinstance(video, str):
            located, is_frames = self._find(video)
        elif isinstance(video, list) and all(isinstance(frame, str) for frame in video):
            located = [self._find(frame)[0] for frame in video]
            is_frames = True
            if any("://" in frame for frame in located):
                raise TableError("the frames in the 'video' cell must be files on this machine; download them first")
        else:
            raise TableError(f"the 'video' cell must be a path or a list of image paths, got {reprlib.repr(video)}")

        if is_frames and (row.get("start") or row.get("end") is not None):
            raise TableError("the 'video' cell gives frames, which have no times for start and end to select from")
        return located

    def _find_path(self, video: str) -> tuple[str, bool]:
        """Where a file or folder is, and whether it is a folder."""
        if is_url(video) or video.startswith("hf://"):
            return video, False
        # os.path, because pathlib would take most of the time on a million rows.
        if isinstance(self._base, str):
            if os.path.isabs(video):  # noqa: PTH117
                return video, False
            return f"hf://datasets/{self._base}/{video}", False

        # A table written on Windows has backslashes.
        for spelling in (video, video.replace("\\", "/")):
            path = os.path.join(self._base, spelling)  # noqa: PTH118
            if os.path.isfile(path):  # noqa: PTH113
                return path, False
            if os.path.isdir(path):  # noqa: PTH112
                if not is_frame_folder(path):
                    raise TableError(f"the video {video!r} is a folder, but not one of images alone")
                return os.path.normpath(path), True
        raise TableError(f"the video {video!r} does not exist in {self._base}")


def _extract(video: bytes) -> str:
    """Write an embedded video to the Hugging Face cache, so that a table never holds its videos in memory."""
    path = cached_assets_path("video-llms", subfolder="videos") / xxhash.xxh3_128_hexdigest(video)
    if not path.exists():
        with written_whole(path) as file:
            file.write_bytes(video)
    return str(path)
