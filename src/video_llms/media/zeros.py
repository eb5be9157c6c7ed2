"""Refuse an unfinished download whose file was preallocated, so that it has its full size but ends in zeros."""

from typing import IO, Any

from .clip import VideoError
from .containers import finished_size
from .sources import CHUNK_BYTES, EncodedVideo
from .streams import open_streams, read_only
from .views import file_size, read_at

MIN_ZEROS = 256  # fewer are just padding
MAX_MISSING_SECONDS = 0.5
# In these codecs, zeros are a black picture, silence or filler. In any other, they are missing data.
UNCOMPRESSED_CODECS = ("pcm_", "adpcm_", "rawvideo", "dvvideo", "r210")
PROGRAM_END_CODE = bytes.fromhex("000001b9")


def check_zero_tail(video: EncodedVideo) -> None:
    size = file_size(video.file)
    if any(read_at(video.file, max(size - MIN_ZEROS, 0), MIN_ZEROS)):
        return
    written = _written_size(video.file, size)
    if written >= 4 and read_at(video.file, written - 4, 4) == PROGRAM_END_CODE:
        return  # a video CD, padded after its end
    stated_size = finished_size(video)
    if stated_size and 0 <= stated_size - written < MIN_ZEROS:
        return  # a whole file, padded by its camera
    # The zeros may still be silence or filler, so check whether any packets are missing.
    with open_streams(video) as container:
        is_unfinished = _lacks_packets(container, written, size, has_stated_length=stated_size > 0)
    if is_unfinished:
        raise VideoError(
            f"{video.name}: the file is damaged or cut short: its last {size - written:,} bytes are zeros. Download or "
            "copy it again, or keep what is there with `ffmpeg -i FILE -c copy NEW_FILE`."
        )


def _written_size(file: IO[bytes], size: int) -> int:
    """Where the zeros begin."""
    for start in reversed(range(0, size, CHUNK_BYTES)):
        if data := read_at(file, start, CHUNK_BYTES).rstrip(b"\0"):
            return start + len(data)
    return 0


def _lacks_packets(container: Any, written: int, size: int, has_stated_length: bool) -> bool:
    """Whether compressed packets lie among the zeros, or the packets end before the file says that they should."""
    last_second = 0.0
    ends_uncompressed = False
    for packet in read_only(container, list(container.streams)):
        if not packet.size:
            continue
        if packet.dts is not None:
            packet_end = (packet.dts + (packet.duration or 0)) * packet.time_base
            last_second = max(last_second, float(packet_end))
        codec = packet.stream.codec_context
        if packet.pos is None or codec is None or packet.stream.type not in ("video", "audio"):
            continue
        if codec.name.startswith(UNCOMPRESSED_CODECS):
            ends_uncompressed |= packet.pos + packet.size > size - MIN_ZEROS
        elif packet.pos >= written:
            return True
    if has_stated_length and container.duration:
        stated_seconds = container.duration / 1e6
        return last_second < stated_seconds - MAX_MISSING_SECONDS
    return not ends_uncompressed
