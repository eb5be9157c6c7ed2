"""Find the frame that is on screen at a given time, with as little decoding as possible.

A seek is never trusted: each frame's time is the one that it was decoded with, and is compared with the index.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from .clip import TIME_TOLERANCE
from .frame_decoder import DecodedFrame, FrameDecoder
from .keyframes import LoneKeyframes
from .stream_index import StreamIndex


@dataclass(frozen=True)
class Target:
    """One frame to find. Both times are stream times.

    Attributes:
        seconds: The instant that was asked for.
        frame_start: When the frame on screen at that instant first appears, according to the index.
    """

    seconds: float
    frame_start: float


@dataclass(frozen=True, eq=False)
class Run:
    """Frames that are best reached by playing from one to the next, without a seek.

    Attributes:
        times: The playback times that were asked for.
        pts: The frames' timestamps, in the stream's time base.
    """

    times: np.ndarray
    pts: set[int]


class Player:
    """A decoder, and where it stands in the video.

    Attributes:
        position: The playback time that was last asked for. Reaching an earlier one takes a seek.
    """

    def __init__(self, index: StreamIndex, decoder: FrameDecoder) -> None:
        self.index = index
        self.decoder = decoder
        self.position = 0.0
        self._shown: DecodedFrame | None = None
        self._shown_seconds = 0.0  # in stream time
        self._needs_seek = False  # the decoder cannot simply play on
        self._can_seek = True
        self._trusts_index = index.is_exact

    def play(self, times: np.ndarray, will_continue: bool) -> Iterator[tuple[DecodedFrame, float]]:
        """The frame on screen at each of the ascending playback `times`, and when it first appears.

        Args:
            will_continue: Leave the decoder able to play on from the last of these frames.
        """
        runs = self._split_at_seeks(times)
        if self.index.has_timestamps:
            wanted = {pts for run in runs for pts in run.pts}
            self.decoder.select(wanted, wanted_after=max(wanted) if will_continue else math.inf)
        if times[0] < self.position:
            self._needs_seek = True
        self.position = times[-1]

        lone_keyframes = LoneKeyframes(self.decoder, self.index)
        for run, next_run in zip_longest(runs, runs[1:]):
            if self._show_lone_keyframe(run, next_run, lone_keyframes):
                for _ in run.times:
                    yield self._current_frame()
                continue

            may_stop = self._trusts_index and (next_run is not None or not will_continue)
            self.decoder.stop_after(run.pts if may_stop else ())
            for time in run.times:
                self._go_to(self._target(time))
                yield self._current_frame()
            self._needs_seek = self.decoder.has_stopped_early

    def next_frame_time(self) -> float:
        """The playback time of the next frame that decodes, or the end of the video."""
        seconds = self._upcoming_seconds()
        return self.index.timeline.end if seconds is None else seconds - self.index.origin

    def _current_frame(self) -> tuple[DecodedFrame, float]:
        assert self._shown is not None  # the first frame decoded when the index was built
        return self._shown, float(self._shown_seconds - self.index.origin)

    def _target(self, time: float) -> Target:
        timeline = self.index.timeline
        frame_time = timeline.frame_times[timeline.index_at(time)]
        return Target(self.index.origin + time, self.index.origin + frame_time)

    def _split_at_seeks(self, times: np.ndarray) -> list[Run]:
        index = self.index
        frame_numbers = index.timeline.indices_at(times)
        frame_starts = index.origin + index.timeline.frame_times[frame_numbers]
        pts = np.round(frame_starts / float(self.decoder.parameters.time_base)).astype(np.int64)

        # A seek pays if it skips any frame, that is, if its keyframe comes after the frame that would decode next.
        following_frames = index.start_of_next_frame(frame_numbers[:-1])
        is_after_seek = index.has_keyframe_between(following_frames, index.origin + times[1:]) & self._can_seek
        starts = np.flatnonzero(is_after_seek) + 1
        runs = []
        for run_times, run_pts in zip(np.split(times, starts), np.split(pts, starts), strict=True):
            runs.append(Run(run_times, set(run_pts.tolist())))
        return runs

    def _should_seek(self, target: Target) -> bool:
        """Whether a seek is needed, or would skip any frames."""
        if self._needs_seek:
            return True
        if self._shown is None:
            upcoming = self.index.start_of_next_frame(0)
        elif self._trusts_index:
            shown_number = self.index.timeline.index_at(self._shown_seconds - self.index.origin)
            upcoming = self.index.start_of_next_frame(shown_number)
        else:
            upcoming = self._upcoming_seconds()
        if upcoming is None or not self._can_seek:
            return False
        return bool(self.index.has_keyframe_between(upcoming, target.seconds))

    def _show_lone_keyframe(self, run: Run, next_run: Run | None, keyframes: LoneKeyframes) -> bool:
        """If the run is just one keyframe, try to decode it from its packet alone. Returns whether that worked."""
        if len(run.pts) > 1 or not self._can_seek:
            return False
        target = self._target(run.times[0])
        if not self._should_seek(target):
            return False
        following = None
        if next_run is not None and len(next_run.pts) == 1:
            following = self.index.origin + next_run.times[0]
        raw = keyframes.decode(target.seconds, following)
        self._needs_seek = True  # the demuxer may have moved
        if raw is None:
            return False
        self._shown = DecodedFrame(raw)
        self._shown_seconds = raw.pts_seconds
        return True

    def _go_to(self, target: Target) -> None:
        if self._should_seek(target):
            self._seek(target)
        else:
            self._play_to(target)
        if self._trusts_index and not self._is_showing(target):
            # The frame is damaged or missing. From here on, only the decoded frames say what is on screen.
            self._trusts_index = False
            self.decoder.stop_after(())
            if self.decoder.has_stopped_early:
                self._seek(target)

    def _seek(self, target: Target) -> None:
        """Try ever earlier keyframes until the target decodes.

        A seek can land after its keyframe, and in an open GOP a frame can depend on those before its keyframe.
        """
        self._needs_seek = False
        keyframes = self.index.keyframes_for(target.seconds) if self._can_seek else np.empty(0)
        previous_result = math.nan
        steps_back = 1
        while steps_back <= len(keyframes) and self.decoder.seek(keyframes[-steps_back]):
            steps_back *= 2
            self._shown = None
            self._shown_seconds = math.nan  # after a seek, frames cannot be timed by counting them
            self._play_to(target)
            if self._shown is None:
                continue
            if self._is_showing(target):
                return
            if self._shown_seconds == previous_result < target.frame_start:
                return  # two seeks agree that the frame is missing, so it is damaged
            previous_result = self._shown_seconds

        self.decoder.rewind()
        self._shown = None
        self._shown_seconds = 0.0
        self._play_to(target)
        if not self._is_showing(target):
            self._can_seek = False  # the index is wrong, so every later seek would also end in a rewind

    def _play_to(self, target: Target) -> None:
        # With a trusted index, there is no need to decode one more frame to learn that it comes too late.
        while not (self._trusts_index and self.decoder.has_display_timestamps and self._is_showing(target)):
            upcoming = self._upcoming_seconds()
            if upcoming is None:
                return
            is_due = upcoming <= target.seconds + TIME_TOLERANCE
            if self._shown is not None and not is_due:
                return
            self._shown = self.decoder.pop()
            self._shown_seconds = upcoming

    def _is_showing(self, target: Target) -> bool:
        return self._shown is not None and abs(self._shown_seconds - target.frame_start) < TIME_TOLERANCE

    def _upcoming_seconds(self) -> float | None:
        """The stream time of the next frame that decodes. None at the end."""
        frame = self.decoder.peek()
        if frame is None:
            return None
        if self.index.has_timestamps and not math.isnan(frame.raw.pts_seconds):
            return frame.raw.pts_seconds
        return self._shown_seconds + self.index.frame_seconds
