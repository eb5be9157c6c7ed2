"""Encoded videos, kept for later questions, and the next video's frames, read while the model is busy."""

import os
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cachetools import FIFOCache, LRUCache

from ..media import Clip, EncodedVideo, VideoSource, fingerprint, open_source

DEFAULT_CACHE_BYTES = 256 * 2**20


class VideoStore:
    """Keeps the most recently used encodings, up to `cache_bytes`, and always the last one.

    Args:
        read: From a video and its sampling, to its frames.
    """

    def __init__(self, read: Callable[..., Any], cache_bytes: int) -> None:
        if not isinstance(cache_bytes, int) or cache_bytes < 1:
            raise ValueError(f"cache_bytes must be a whole number, 1 or more, got {cache_bytes!r}.")
        self._read = read
        self._kept: LRUCache = LRUCache(cache_bytes, getsizeof=lambda video: min(video.nbytes, cache_bytes))
        self._ahead: FIFOCache[Hashable, Future] = FIFOCache(2)  # the video in hand, and the next
        self._reader = ThreadPoolExecutor(1, "video-llms")

    def get(self, video: EncodedVideo | Clip, sampling: dict[str, Any], encode: Callable[[Any], Any]) -> Any:
        """What `encode` makes of the video's frames."""
        key = _key(fingerprint(video), sampling)
        early = self._ahead.pop(_key(getattr(video, "name", None), sampling), None)
        if key not in self._kept:
            # A file that failed, or has changed since, is read again here.
            frames = early.result().get(key) if early and not early.exception() else None
            self._kept[key] = encode(self._read(video, **sampling) if frames is None else frames)
        return self._kept[key]

    def read_ahead(self, video: VideoSource, sampling: dict[str, Any]) -> None:
        """Only a file on disk: an open one cannot be shared between threads, and a URL would be fetched twice."""
        if isinstance(video, str | os.PathLike) and os.path.isfile(video):  # noqa: PTH113
            self._ahead[_key(str(Path(video)), sampling)] = self._reader.submit(self._read_if_new, video, sampling)

    def clear(self) -> None:
        self._kept.clear()

    def _read_if_new(self, path: VideoSource, sampling: dict[str, Any]) -> dict[Hashable, Any]:
        with open_source(path) as video:
            key = _key(fingerprint(video), sampling)
            return {} if key in self._kept else {key: self._read(video, **sampling)}


def _key(video: str | None, sampling: dict[str, Any]) -> Hashable:
    return video, *sorted(item for item in sampling.items() if item[1] is not None)
