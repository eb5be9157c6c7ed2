"""Checks on a container's bytes that torchcodec does not make: that it is complete, and opens no other files."""

import re
import struct
from collections.abc import Iterator
from typing import IO

from .clip import VideoError
from .sources import EncodedVideo
from .views import file_size, read_at

# FFmpeg picks a format from a file's first MiB. The formats that open other files or addresses (HLS, concat, DASH, SDP,
# IMF, VobSub) are all recognised by one of these marks, before the first zero byte.
PROBE_BYTES = 2**20
PLAYLIST_MARK = re.compile(rb"#EXTM3U|ffconcat|<MPD|c=IN IP|<CompositionPlaylist|# VobSub", re.IGNORECASE)

HEADER_BYTES = 4096
MATROSKA = bytes.fromhex("1a45dfa3")
ASF = bytes.fromhex("3026b2758e66cf11")
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
FLV_SIZE_KEY = b"\x08filesize\0"  # in the metadata, before a big-endian double
MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"styp")
PACK_HEADER = bytes.fromhex("000001ba")  # starts an MPEG program stream
# A transport packet starts with "G". It is 188 bytes long, or 192 from a camcorder, or 204 in a broadcast.
TRANSPORT_PACKETS = re.compile(rb"(G.{187}){4}G|(G.{191}){4}G|(G.{203}){4}G", re.DOTALL)


def check_container(video: EncodedVideo) -> None:
    """Refuse a file that is empty, a playlist, or shorter than its header says."""
    size = file_size(video.file)
    head = read_at(video.file, 0, PROBE_BYTES)
    if not head:
        raise VideoError(f"{video.name}: the file is empty")
    if head.startswith(b"ID3"):  # FFmpeg probes behind this tag, so it could hide a playlist
        raise VideoError(f"{video.name}: starts with an ID3 tag, so it is an audio file and not a video")
    if PLAYLIST_MARK.search(head.partition(b"\0")[0]):
        raise VideoError(f"{video.name}: is a playlist, which points to other files; pass the video itself")
    # Sizes are compared, not durations: a whole file's sound or subtitles may run on after its picture.
    if _stated_size(video.file, head, size) > size:
        raise VideoError(f"{video.name}: the file is cut short at {size:,} bytes; download or copy it again")


def is_program_stream(video: EncodedVideo) -> bool:
    return read_at(video.file, 0, 4) == PACK_HEADER


def is_mpeg_stream(video: EncodedVideo) -> bool:
    """Whether the file is a transport or program stream. These have no index, so they can be cut and joined."""
    head = read_at(video.file, 0, 5 * 204 + 1)
    if head[4:8] in MP4_FIRST_BOXES or head.startswith((MATROSKA, ASF, b"RIFF", b"FLV", b"GIF8", b"YUV4")):
        return False
    return is_program_stream(video) or TRANSPORT_PACKETS.search(head) is not None


def finished_size(video: EncodedVideo) -> float:
    """The file's final size according to its header. 0 for a live recording, whose header does not know it."""
    head = read_at(video.file, 0, PROBE_BYTES)
    is_fragmented_mp4 = head[4:8] in MP4_FIRST_BOXES and b"mvex" in head.partition(b"mdat")[0]
    if is_fragmented_mp4:
        return 0
    return _stated_size(video.file, head, file_size(video.file))


def appended_files(video: EncodedVideo) -> list[int]:
    """If whole files of one format were concatenated, the position of each after the first."""
    size = file_size(video.file)
    head = read_at(video.file, 0, HEADER_BYTES)
    if head[4:8] in MP4_FIRST_BOXES:
        return _appended_mp4_files(video.file, size)
    starts = [0]
    while 0 < (length := _stated_size(video.file, head, size)) < size:
        start = starts[-1] + int(length)
        following = read_at(video.file, start, HEADER_BYTES)
        is_same_format = following[:4] == head[:4]
        is_avi_extension = following[8:12] == b"AVIX"  # a large AVI goes on in further RIFF chunks
        if start == starts[-1] or not is_same_format or is_avi_extension:
            break
        starts.append(start)
        head = following
    return starts[1:]


def _appended_mp4_files(file: IO[bytes], size: int) -> list[int]:
    """A file starts at an `ftyp` box, and has both an index (`moov`) and media (`mdat`) of its own."""
    kinds_by_start: dict[int, set[bytes]] = {0: set()}
    current = 0
    for kind, start, _ in _mp4_boxes(file, size):
        if kind == b"ftyp":
            current = start
        kinds_by_start.setdefault(current, set()).add(kind)
    starts = [start for start, kinds in kinds_by_start.items() if {b"moov", b"mdat"} <= kinds]
    return starts[1:]


def _stated_size(file: IO[bytes], head: bytes, size: int) -> float:
    """The size in bytes that the file claims for itself, or 0 if it claims none."""
    if head[4:8] in MP4_FIRST_BOXES:
        return _mp4_size(file, size)
    if head.startswith(MATROSKA):
        return _matroska_size(head)
    if head.startswith(b"RIFF"):
        length = int.from_bytes(head[4:8], "little") + 8
        return length if length < 2**32 else 0  # a streamed AVI leaves the length at its maximum
    if head.startswith(ASF) and (position := head.find(ASF_FILE_PROPERTIES)) > 0:
        # The size follows the object's id, its own length and the file's id.
        return int.from_bytes(head[position + 40 : position + 48], "little")
    if head.startswith(b"FLV") and (position := head.find(FLV_SIZE_KEY)) > 0:
        value_position = position + len(FLV_SIZE_KEY)
        padded_head = head.ljust(value_position + 8)
        return struct.unpack_from(">d", padded_head, value_position)[0]
    return 0


def _mp4_size(file: IO[bytes], size: int) -> int:
    """Where the last box that holds media or its index should end."""
    ends = [end for kind, _, end in _mp4_boxes(file, size) if kind in (b"mdat", b"moov", b"moof")]
    return max(ends, default=0)


def _mp4_boxes(file: IO[bytes], size: int) -> Iterator[tuple[bytes, int, int]]:
    """The kind, start and end of each outermost box."""
    position = 0
    while position + 8 <= size:
        header = read_at(file, position, 16)
        length = int.from_bytes(header[:4])
        if length == 1:  # the real length follows, in 64 bits
            length = int.from_bytes(header[8:])
        if length < 8:  # 0 means "to the end of the file"
            return
        yield header[4:8], position, position + length
        position += length


def _matroska_size(head: bytes) -> int:
    """Where the segment, which follows the header, should end. A live recording does not say."""
    end = 0
    for _ in ("header", "segment"):
        # An element is a four-byte id, a length and the content. The length's leading zeros give its width in bytes.
        position = end + 4
        width = 9 - int.from_bytes(head[position : position + 1]).bit_length()
        value_mask = (1 << 7 * width) - 1
        length = int.from_bytes(head[position : position + width]) & value_mask
        if length == value_mask:  # all ones means "unknown"
            return 0
        end = position + width + length
    return end
