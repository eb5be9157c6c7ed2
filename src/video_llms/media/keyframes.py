"""Decode a keyframe from its one packet, without the packets that a playing decoder reads ahead."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from .clip import TIME_TOLERANCE
from .ffmpeg import require_torchcodec
from .frame_decoder import FrameDecoder
from .stream_index import StreamIndex


class LoneKeyframes:
    """Borrows a `FrameDecoder`'s demuxer, and moves it. All times are stream times."""

    def __init__(self, decoder: FrameDecoder, index: StreamIndex) -> None:
        self._decoder = decoder
        # Without playing, a frame would lack its true time in the one case, and its transparency in the other.
        needs_playing = index.preroll_seconds > 0 or index.has_separate_alpha
        self._times = np.empty(0) if needs_playing else index.keyframes
        self._decoded: dict[float, Any] = {}

    def decode(self, seconds: float, following: float | None) -> Any:
        """The raw frame. None unless a keyframe starts at `seconds` and decodes with that timestamp.

        Args:
            following: The time that will be asked for next. If it is a keyframe, a second thread decodes it meanwhile.
        """
        keyframe = self._keyframe_at(seconds)
        if keyframe is None:
            return None
        if keyframe not in self._decoded:
            next_keyframe = None if following is None else self._keyframe_at(following)
            if next_keyframe is not None and torch.get_num_threads() > 1:
                self._decoded = self._decode_pair(keyframe, next_keyframe)
            else:
                self._decoded = {keyframe: self._decode_packet(self._packet_at(keyframe))}

        raw = self._decoded[keyframe]
        if raw is not None and abs(raw.pts_seconds - keyframe) < TIME_TOLERANCE:
            return raw
        return None

    def _keyframe_at(self, seconds: float) -> float | None:
        number = self._times.searchsorted(seconds - TIME_TOLERANCE / 2)
        if number < len(self._times) and self._times[number] < seconds + TIME_TOLERANCE / 2:
            return float(self._times[number])
        return None

    def _decode_pair(self, first: float, second: float) -> dict[float, Any]:
        with ThreadPoolExecutor(1) as thread:
            first_frame = thread.submit(self._decode_packet, self._packet_at(first))
            second_frame = self._decode_packet(self._packet_at(second))
            return {first: first_frame.result(), second: second_frame}

    def _packet_at(self, seconds: float) -> Any:
        try:
            self._decoder.demuxer.seek(seconds)
            return next(self._decoder.demuxer, None)
        except RuntimeError:
            return None

    def _decode_packet(self, packet: Any) -> Any:
        if packet is None:
            return None
        parameters = self._decoder.parameters
        decoder = require_torchcodec().decoders.VideoPacketDecoder(parameters, "cpu", num_ffmpeg_threads=1)
        try:
            frames = decoder.decode(packet) + decoder.drain()
        except RuntimeError:
            return None
        return frames[0] if frames else None
