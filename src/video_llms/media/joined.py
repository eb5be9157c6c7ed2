"""Play the recordings of a joined file one after another."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torchvision.transforms.v2 import functional as transforms

from .clip import TIME_TOLERANCE, Timeline
from .decoding import FileVideo
from .joins import split_recordings
from .sources import EncodedVideo


@dataclass(frozen=True)
class Recording:
    """One recording, and when it plays in its file. If it is the file's only one, `end` is infinite."""

    source: EncodedVideo
    start: float = 0.0
    end: float = np.inf


def recordings_in_turn(video: EncodedVideo) -> list[Recording]:
    """A file's recordings. Each starts when the last frame of the one before it ends."""
    sources = split_recordings(video)
    if len(sources) == 1:
        return [Recording(sources[0])]
    recordings = []
    start = 0.0
    for source in sources:
        end = round(start + FileVideo(source).timeline.end, 6)
        recordings.append(Recording(source, start, end))
        start = end
    return recordings


class JoinedVideo:
    """Several recordings as one video, at the size of the first."""

    def __init__(self, video: EncodedVideo) -> None:
        self.name = video.name
        self._recordings = recordings_in_turn(video)
        self.size = FileVideo(self._recordings[0].source).size
        self.timeline = video.cached(self._join_timelines)

    def frames_at(self, times: np.ndarray) -> Iterator[tuple[torch.Tensor, float]]:
        """The frame on screen at each of the ascending `times`, and when it first appears."""
        later_starts = [recording.start for recording in self._recordings[1:]]

        def recording_number(time: float) -> int:
            return int(np.searchsorted(later_starts, time + TIME_TOLERANCE))

        for number, group in groupby(times, recording_number):
            recording = self._recordings[number]
            times_in_recording = np.maximum(np.array(list(group)) - recording.start, 0)
            for frame, seconds in FileVideo(recording.source).frames_at(times_in_recording):
                yield transforms.resize(frame, self.size), round(recording.start + seconds, 6)

    def _join_timelines(self, _: EncodedVideo) -> Timeline:
        frame_times = []
        keyframe_times = []
        for recording in self._recordings:
            timeline = FileVideo(recording.source).timeline
            frame_times.append(recording.start + timeline.frame_times)
            keyframe_times.append(recording.start + timeline.keyframe_times)
        joined = Timeline(
            frame_times=np.concatenate(frame_times),
            start=0.0,
            end=self._recordings[-1].end,
            keyframe_times=np.concatenate(keyframe_times),
            frame_pixels=self.size[0] * self.size[1],
        )
        return joined.read_only()
