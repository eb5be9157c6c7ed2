"""What torchcodec cannot tell about a file, read from its bytes: chiefly that it stands alone, and is whole."""

import os
import re
import struct
from typing import IO

from .clip import VideoError
from .sources import EncodedVideo

# FFmpeg picks a format from a file's first MiB. The formats that open other files or addresses (HLS, concat, DASH, SDP,
# IMF, VobSub) are all recognised by one of these marks, before the first zero byte.
PROBE_BYTES = 2**20
PLAYLIST_MARK = re.compile(rb"#EXTM3U|ffconcat|<MPD|c=IN IP|<CompositionPlaylist|# VobSub", re.IGNORECASE)

MATROSKA = bytes.fromhex("1a45dfa3")
ASF = bytes.fromhex("3026b2758e66cf11")
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"styp")


def check_container(video: EncodedVideo) -> None:
    size = video.file.seek(0, os.SEEK_END)
    head = _read(video.file, 0, PROBE_BYTES)
    if not head:
        raise VideoError(f"{video.name}: the file is empty")
    if head.startswith(b"ID3"):  # FFmpeg probes behind this tag, so it could hide a playlist
        raise VideoError(f"{video.name}: starts with an ID3 tag, so it is an audio file and not a video")
    if PLAYLIST_MARK.search(head.partition(b"\0")[0]):
        raise VideoError(f"{video.name}: is a playlist, which points to other files; pass the video itself")
    if _is_cut_short(video.file, head, size):
        raise VideoError(f"{video.name}: the file is cut short at {size:,} bytes; download or copy it again")


def is_program_stream(video: EncodedVideo) -> bool:
    return _read(video.file, 0, 4) == bytes.fromhex("000001ba")


def _is_cut_short(file: IO[bytes], head: bytes, size: int) -> bool:
    """Compare sizes, not durations: a whole file's sound or subtitles may run on after its picture."""
    if head[4:8] in MP4_FIRST_BOXES:
        return _mp4_size(file, size) > size
    if head.startswith(MATROSKA):
        return _matroska_size(head) > size
    if head.startswith(b"RIFF"):
        length = int.from_bytes(head[4:8], "little")
        return size < length + 8 < 2**32  # a streamed AVI leaves the length at its maximum
    if head.startswith(ASF) and (at := head.find(ASF_FILE_PROPERTIES)) > 0:
        return int.from_bytes(head[at + 40 : at + 48], "little") > size
    if head.startswith(b"FLV") and (at := head.find(b"\x08filesize\0")) > 0:
        return struct.unpack_from(">d", head.ljust(at + 18), at + 10)[0] > size
    return False


def _mp4_size(file: IO[bytes], size: int) -> int:
    """Where the last box that holds media or its index should end."""
    position = promised = 0
    while position + 8 <= size:
        header = _read(file, position, 16)
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(header[8:])
        if length < 8:  # 0 means "to the end of the file"
            break
        position += length
        if header[4:8] in (b"mdat", b"moov", b"moof"):
            promised = position
    return promised


def _matroska_size(head: bytes) -> int:
    """Where the segment, which follows the header, should end. A live recording does not say."""
    end = 0
    for _ in ("header", "segment"):
        at = end + 4
        width = 9 - int.from_bytes(head[at : at + 1]).bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(head[at : at + width]) & unknown
        if length == unknown:
            return 0
        end = at + width + length
    return end


def _read(file: IO[bytes], position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)
