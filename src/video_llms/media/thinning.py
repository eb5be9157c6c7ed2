"""Leave undecoded the H.264 frames that are not wanted, and that no other frame is built from: often two in five."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

# Header bytes of H.264's units: a slice with nal_ref_idc 0, supplementary information, and a delimiter.
DISPOSABLE_UNITS = (0x01, 0x06, 0x09)


def needed_packets(packets: Iterable[Any], parameters: Any, is_wanted: Callable[[float], bool]) -> Iterator[Any]:
    """`is_wanted` takes a frame's time on the stream's own clock. Every frame that is decoded comes out unchanged."""
    setup = parameters.extradata or b""
    # In MP4 and Matroska, each unit follows its length. An interlaced frame can be two packets, with a time each.
    if not (parameters.codec == "h264" and setup.startswith(b"\1") and parameters.field_order == "progressive"):
        yield from packets
        return
    latest, length_bytes = -math.inf, int.from_bytes(setup[4:5]) % 4 + 1
    for packet in packets:
        seconds = math.nan if packet.pts is None else float(packet.pts * parameters.time_base)
        # Only a packet that is out of order proves that the file has real display times.
        if not (seconds < latest and _is_disposable(packet.data.numpy().data, length_bytes)) or is_wanted(seconds):
            yield packet
        latest = max(latest, seconds)


def _is_disposable(data: memoryview, length_bytes: int) -> bool:
    at = 0
    while at + length_bytes < len(data) and data[at + length_bytes] in DISPOSABLE_UNITS:
        at += length_bytes + int.from_bytes(data[at : at + length_bytes])
    return at == len(data)
