"""A demuxer and a decoder, which give a file's frames in display order.

This uses torchcodec's `Demuxer` and `VideoPacketDecoder`. Its `VideoDecoder` cannot read streams without timestamps,
and does not notice when a seek lands after its target.
"""

import errno
import io
import math
import os
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch

from .clip import VideoError
from .ffmpeg import ffmpeg_message, require_torchcodec
from .sources import EncodedVideo
from .thinning import is_disposable, is_progressive_h264
from .transparency import SeparateAlpha
from .views import FileView

THREADED_PIXELS = 240 * 180  # for smaller frames, starting threads costs more than they save
MAX_THREADS = 8


@dataclass(frozen=True)
class DecodedFrame:
    """A frame before colour conversion.

    Attributes:
        raw: torchcodec's `RawFrame`.
        alpha: A second `RawFrame`, if the file stores transparency separately.
    """

    raw: Any
    alpha: Any = None


class FrameDecoder:
    """Decodes a file's main video stream. Packets that cannot be decoded are skipped, as in a player.

    Attributes:
        demuxer: torchcodec's `Demuxer`. After moving it directly, call `seek` or `rewind` before reading a frame.
        stream: torchcodec's `VideoStream`.
        parameters: The stream's `VideoCodecParameters`.
        has_display_timestamps: Whether the packets' timestamps are known to follow display order. Some files with
            B-frames number their packets in decode order instead.
        has_late_timestamps: Whether the first packets had no timestamp. AVI stores none, so FFmpeg stamps each frame
            as it leaves the decoder, which is a few packets late.
        has_stopped_early: Whether the decoder was flushed before the end of the file. See `stop_after`.
    """

    def __init__(self, source: EncodedVideo) -> None:
        self._name = source.name
        self._view = FileView(source.file)
        self._open_demuxer()
        self.parameters = self.stream.codec_parameters
        self.has_display_timestamps = self.parameters.video_delay == 0
        self.has_late_timestamps = False

        self._decoder: Any = None
        self._wanted: Collection[int] | None = None
        self._wanted_after = math.inf
        self._stop_after: Collection[int] = ()
        self._reset()

    def attach(self, source: EncodedVideo) -> None:
        """Continue reading from another open file with the same content."""
        self._name = source.name
        self._view.file = source.file

    def detach(self) -> None:
        """Let go of the file, and keep the position and the decoder's state."""
        self._view.file = io.BytesIO()

    def select(self, wanted: Collection[int], wanted_after: float) -> None:
        """Name the frames that will be used, by their pts. Others are skipped if no frame depends on them.

        Args:
            wanted_after: Every frame with a greater pts is wanted too.
        """
        self._wanted = wanted
        self._wanted_after = wanted_after

    def stop_after(self, timestamps: Collection[int]) -> None:
        """Flush the decoder as soon as it has the packets with these pts. With none, play on to the end.

        A decoder otherwise holds each frame back until it has decoded several more. Once it has been flushed, only
        `seek` or `rewind` gives further frames.
        """
        has_packet_per_frame = self.parameters.codec == "hevc" or is_progressive_h264(self.parameters)
        self._stop_after = timestamps if has_packet_per_frame else ()
        self._awaited = set(self._stop_after)

    def peek(self) -> DecodedFrame | None:
        """The next frame, or None at the end. It stays the next frame until `pop` is called."""
        try:
            while not self._frames and not self._is_flushed:
                self._decode_more()
        except RuntimeError as error:
            raise VideoError(f"{self._name}: the picture is damaged ({ffmpeg_message(error)})") from None
        return self._frames[0] if self._frames else None

    def pop(self) -> DecodedFrame:
        """Take the frame that `peek` returned."""
        frame = self._frames.popleft()
        self._awaited.discard(frame.raw.pts)
        return frame

    def seek(self, seconds: float) -> bool:
        """Move to a keyframe near this time on the stream's clock. Returns False if the file does not allow it."""
        try:
            self.demuxer.seek(seconds)
        except RuntimeError:
            return False
        self._reset()
        return True

    def rewind(self) -> None:
        """Go back to the first packet. This reopens the demuxer, because a seek does not always reach it."""
        self._open_demuxer()
        self._decoder = None
        self._reset()

    def _open_demuxer(self) -> None:
        self._view.seek(0)
        try:
            self.demuxer = require_torchcodec().decoders.Demuxer(self._view)
        except ValueError:
            raise VideoError(f"{self._name}: has no video stream that FFmpeg can decode") from None
        except RuntimeError as error:
            cause = ffmpeg_message(error)
            raise VideoError(f"{self._name}: is not a video, or is damaged or cut short ({cause})") from None
        self.stream = self.demuxer.streams[0]
        # A demuxer and its streams refer to each other. That cycle would keep FFmpeg's index of the whole file in
        # memory until the garbage collector's next full pass.
        self.demuxer.streams = ()

    def _reset(self) -> None:
        if self._decoder is not None:
            self._decoder.reset()
        self._alpha = SeparateAlpha(self.parameters)
        self._frames: deque[DecodedFrame] = deque()
        self._awaited = set(self._stop_after)
        self._highest_pts = -math.inf
        self._has_output = False
        self._is_flushed = False
        self.has_stopped_early = False

    def _decode_more(self) -> None:
        """Decode one packet, or flush the decoder if no more are needed."""
        if self._decoder is None:
            self._decoder = self._new_decoder()
        if self._stop_after and not self._awaited and self.has_display_timestamps:
            self.has_stopped_early = True
            packet = None
        else:
            packet = self._next_needed_packet()

        if packet is None:
            self._is_flushed = True
            raw_frames = self._decoder.drain()
        else:
            raw_frames = self._decode(packet)
        for raw in raw_frames:
            self._has_output = True
            self._frames.append(DecodedFrame(raw, self._alpha.take(raw)))

    def _decode(self, packet: Any) -> list[Any]:
        if packet.pts is None and not self._has_output:
            self.has_late_timestamps = True
        self._awaited.discard(packet.pts)
        self._alpha.decode(packet)
        try:
            return self._decoder.decode(packet)
        except RuntimeError:
            return []  # the packet is damaged, or refers to frames that are missing

    def _next_needed_packet(self) -> Any:
        while (packet := self._next_packet()) is not None:
            if packet.pts is None:
                return packet
            if packet.pts >= self._highest_pts:
                self._highest_pts = packet.pts
                return packet
            # Only a packet that is out of order proves that the timestamps are display times.
            self.has_display_timestamps = True
            if self._is_wanted(packet.pts) or not is_disposable(packet, self.parameters):
                return packet
        return None

    def _is_wanted(self, pts: int) -> bool:
        return self._wanted is None or pts in self._wanted or pts > self._wanted_after

    def _next_packet(self) -> Any:
        while True:
            try:
                return next(self.demuxer, None)
            except RuntimeError as error:
                # In a transport stream, FFmpeg scans long damage a piece at a time, and asks to be called again.
                if os.strerror(errno.EAGAIN) not in str(error):
                    raise

    def _new_decoder(self) -> Any:
        cores = torch.get_num_threads()
        pixels = (self.parameters.width or 0) * (self.parameters.height or 0)
        threads = 1
        if cores > 1 and pixels > THREADED_PIXELS:
            threads = min(cores + 1, MAX_THREADS)  # one of them is often waiting for a reference frame
        return require_torchcodec().decoders.VideoPacketDecoder(self.parameters, "cpu", num_ffmpeg_threads=threads)
