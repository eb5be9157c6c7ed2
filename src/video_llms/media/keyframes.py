"""Decode a keyframe from its one packet, without those that a playing decoder reads ahead."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from .clip import TIME_TOLERANCE
from .ffmpeg import require_torchcodec


class LoneKeyframes:
    """All times are on the stream's own clock."""

    def __init__(self, codec_parameters: Any, times: np.ndarray) -> None:
        self._parameters, self._times = codec_parameters, times
        self._decoded: dict[float, Any] = {}

    def decode(self, demuxer: Any, seconds: float, following: float) -> Any:
        """The raw frame, or None unless a keyframe starts at `seconds` and comes out right. It moves the demuxer.

        If the frame that will be asked for next is a keyframe too, a second thread decodes it meanwhile.
        """
        if (keyframe := self._at(seconds)) is None:
            return None
        if keyframe not in self._decoded:
            wanted = [it for it in (keyframe, self._at(following)) if it is not None]
            with ThreadPoolExecutor(min(torch.get_num_threads(), 2)) as threads:
                frames = threads.map(self._decode, (_packet_at(demuxer, it) for it in wanted))
                self._decoded = dict(zip(wanted, frames, strict=True))
        raw = self._decoded[keyframe]
        return raw if raw is not None and abs(raw.pts_seconds - keyframe) < TIME_TOLERANCE else None

    def _at(self, seconds: float) -> float | None:
        return next(iter(self._times[np.abs(self._times - seconds) < TIME_TOLERANCE / 2]), None)

    def _decode(self, packet: Any) -> Any:
        decoder = require_torchcodec().decoders.VideoPacketDecoder(self._parameters, "cpu", num_ffmpeg_threads=1)
        with suppress(RuntimeError):
            return next(iter([*decoder.decode(packet), *decoder.drain()]), None) if packet else None
        return None


def _packet_at(demuxer: Any, seconds: float) -> Any:
    with suppress(RuntimeError):
        demuxer.seek(seconds)
        return next(iter(demuxer), None)
    return None
