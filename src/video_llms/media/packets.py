"""Scan an MPEG transport or program stream for the time and the byte position of each packet."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from .sources import EncodedVideo
from .streams import open_streams, read_only


@dataclass(frozen=True)
class FrameIndex:
    """A stream's frames in display order. Times are in seconds on its own clock, or NaN if it has none."""

    times: np.ndarray
    durations: np.ndarray
    is_keyframe: np.ndarray


@dataclass(frozen=True)
class Packets:
    """A video stream's packets in file order. Times are in seconds. A value that a packet lacks is NaN."""

    positions: np.ndarray
    display_times: np.ndarray
    decode_times: np.ndarray
    durations: np.ndarray
    is_keyframe: np.ndarray

    def index(self) -> FrameIndex:
        """The same packets in display order."""
        times = np.where(np.isnan(self.display_times), self.decode_times, self.display_times)
        order = np.argsort(times, kind="stable")
        return FrameIndex(times[order], self.durations[order], self.is_keyframe[order] > 0)


def scan_packets(video: EncodedVideo) -> dict[int, Packets]:
    """The packets of each video stream, by the stream's number. Nothing is decoded."""
    rows = defaultdict(list)
    with open_streams(video) as container:
        if not container.streams.video:
            return {}
        for packet in read_only(container, list(container.streams.video)):
            if packet.size:
                rows[packet.stream_index].append(
                    (packet.pos, packet.pts, packet.dts, packet.duration or 0, packet.is_keyframe)
                )
        streams = {}
        for number, stream_rows in rows.items():
            positions, pts, dts, durations, is_keyframe = np.array(stream_rows, dtype=float).T  # None becomes NaN
            time_base = container.streams[number].time_base
            streams[number] = Packets(
                positions=positions,
                display_times=pts * time_base.numerator / time_base.denominator,
                decode_times=dts * time_base.numerator / time_base.denominator,
                durations=durations * time_base.numerator / time_base.denominator,
                is_keyframe=is_keyframe,
            )
    return streams
