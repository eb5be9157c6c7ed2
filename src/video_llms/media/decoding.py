"""Read the frames of a video file, as a player displays them."""

import warnings
from collections.abc import Iterator

import numpy as np
import torch

from . import idle_players
from .clip import VideoError
from .containers import check_container
from .display import Display
from .ffmpeg import require_torchcodec
from .frame_decoder import FrameDecoder
from .player import Player
from .sources import EncodedVideo
from .stream_index import MAX_REORDER_DELAY, StreamIndex, build_index

# One damaged keyframe costs the frames up to the next, which encoders put within ten seconds.
MAX_FROZEN_SECONDS = 12
MAX_FROZEN_SHARE = 0.75  # of the whole video
# A request that spans less of the video than this is a window, and another window is likely to follow.
MAX_WINDOW_SHARE = 0.5


class FileVideo:
    """The main video stream of an open file.

    Attributes:
        name: What to call the video in errors.
        timeline: When each frame is shown.
        size: The height and width at which frames are displayed.
    """

    def __init__(self, source: EncodedVideo) -> None:
        require_torchcodec()
        source.cached(check_container)
        self._source = source
        self._indexing_decoder: FrameDecoder | None = None
        self._index = source.cached(self._build_index)

        self.name = source.name
        self.timeline = self._index.timeline
        self.size = list(self._index.size)

    def frames_at(self, times: np.ndarray) -> Iterator[tuple[torch.Tensor, float]]:
        """The frame on screen at each of the ascending `times`, and when it first appears."""
        times = np.asarray(times, dtype=float)
        if not len(times):
            return
        is_window = times[-1] - times[0] < MAX_WINDOW_SHARE * self.timeline.end
        player = self._player_for(times[0])
        display = Display(player.decoder.parameters, self.size)

        for time, (frame, shown_at) in zip(times, player.play(times, will_continue=is_window), strict=True):
            missing_frames = abs(self.timeline.index_at(time) - self.timeline.index_at(shown_at))
            if missing_frames > MAX_REORDER_DELAY:
                self._report_damage(player, time, shown_at)
            yield display.show(frame.raw, frame.alpha), round(shown_at, 6)

        if is_window:
            player.decoder.detach()
            idle_players.keep(player)

    def _build_index(self, source: EncodedVideo) -> StreamIndex:
        self._indexing_decoder = FrameDecoder(source)
        return build_index(source, self._indexing_decoder)

    def _player_for(self, time: float) -> Player:
        player = idle_players.take(self._index, time)
        if player is not None:
            player.decoder.attach(self._source)
            return player
        decoder = self._indexing_decoder or FrameDecoder(self._source)
        self._indexing_decoder = None
        return Player(self._index, decoder)

    def _report_damage(self, player: Player, time: float, shown_at: float) -> None:
        """Warn that the last good frame stands in for the damaged ones, or raise if too much would be missed."""
        if shown_at > time:  # the very first frames are damaged
            start = 0.0
            end = shown_at
        else:
            start = shown_at
            end = player.next_frame_time()
        message = f"{self.name}: the picture is damaged from {start:.1f} s to {end:.1f} s"
        if end - start > min(MAX_FROZEN_SECONDS, MAX_FROZEN_SHARE * self.timeline.end):
            raise VideoError(message)
        warnings.warn(f"{message}, so one frame stands in for that stretch.", stacklevel=1)
