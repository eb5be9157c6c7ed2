"""Let several readers share one open file, each at its own position."""

import io
import os
from typing import IO


class FileView(io.RawIOBase):
    """A range of a file's bytes, with a position of its own.

    It has no name, so FFmpeg detects the format from the content alone.

    Attributes:
        file: The underlying file. It may be replaced by another with the same content.
    """

    def __init__(self, file: IO[bytes], start: int = 0, stop: int | None = None) -> None:
        if stop is None:
            stop = file_size(file)
        self.file = file
        self._start = start
        self._size = stop - start
        self._position = 0

    def read(self, size: int = -1) -> bytes:
        remaining = max(self._size - self._position, 0)
        count = remaining if size < 0 else min(size, remaining)
        data = read_at(self.file, self._start + self._position, count)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        base = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        self._position = max(base + offset, 0)
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def read_at(file: IO[bytes], position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


def file_size(file: IO[bytes]) -> int:
    return file.seek(0, os.SEEK_END)
