"""Recognise H.264 non-reference frames, which need no decoding unless they are wanted. Often two in five are such."""

from typing import Any

# The header bytes of NAL units that no other frame depends on: a slice with nal_ref_idc 0, SEI, and a delimiter.
DISPOSABLE_UNITS = (0x01, 0x06, 0x09)


def is_progressive_h264(codec_parameters: Any) -> bool:
    """If so, each packet is one whole frame. An interlaced frame can be two packets, with a timestamp each."""
    return codec_parameters.codec == "h264" and codec_parameters.field_order == "progressive"


def is_disposable(packet: Any, codec_parameters: Any) -> bool:
    """Whether every other frame decodes the same without this packet."""
    extradata = codec_parameters.extradata or b""
    # MP4 and Matroska use the avcC layout, in which each NAL unit follows its length.
    if not (is_progressive_h264(codec_parameters) and extradata.startswith(b"\1")):
        return False
    length_bytes = int.from_bytes(extradata[4:5]) % 4 + 1

    data = packet.data.numpy().data
    position = 0
    while position + length_bytes < len(data):
        header_position = position + length_bytes
        if data[header_position] not in DISPOSABLE_UNITS:
            return False
        position = header_position + int.from_bytes(data[position:header_position])
    return position == len(data)
