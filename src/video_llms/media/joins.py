"""Find the recordings in a file that was made by concatenating others, as `cat a.ts b.ts` does.

Each recording has its own clock, and may have its own codec and stream numbers, so each is read as a separate file.
"""

from itertools import pairwise

import numpy as np

from .clip import VideoError
from .containers import PACK_HEADER, appended_files, is_mpeg_stream, is_program_stream
from .packets import Packets, scan_packets
from .sources import EncodedVideo
from .views import file_size, read_at

PROGRAM_TABLE_HEADER = bytes.fromhex("474000")  # the transport packet that starts a program association table
HEADER_SEARCH_BYTES = 2**16
# The lowest and highest step of the clock, in seconds, that can occur within one recording. At a keyframe, the highest
# is FFmpeg's own limit. Elsewhere the limits are wider, because a split there loses the frames up to the next keyframe.
STEPS_AT_KEYFRAME = (-0.1, 10)
STEPS_ELSEWHERE = (-1, 60)

type ByteRange = tuple[int, int]  # from the first position up to, but not including, the second


def split_recordings(video: EncodedVideo) -> list[EncodedVideo]:
    """The recordings in a file, in order. Most files hold just one."""
    # A single recording is not stored on itself, as that would be a reference cycle.
    return video.once(_open_recordings) or [video]


def _open_recordings(video: EncodedVideo) -> list[EncodedVideo]:
    """Empty for a single recording."""
    parts = [video.part(start, stop) for start, stop in video.cached(_find_parts)]
    if not parts or not is_mpeg_stream(video):
        return parts
    recordings = []
    for part in parts:
        # FFmpeg looks for streams only near a file's two ends, so a part may turn out to hold several recordings.
        if part.cached(_has_keyframe):
            recordings += split_recordings(part)
    return recordings


def _find_parts(video: EncodedVideo) -> list[ByteRange]:
    joins = _joins_in_stream(video) if is_mpeg_stream(video) else appended_files(video)
    if not joins:
        return []
    return list(pairwise([0, *joins, file_size(video.file)]))


def _joins_in_stream(video: EncodedVideo) -> list[int]:
    """An MPEG stream has no marker at a join, but its clock jumps there, or another video stream takes over."""
    streams = [packets for packets in video.once(scan_packets).values() if np.isfinite(packets.positions).any()]
    if not streams:
        return []
    first = min(streams, key=lambda packets: np.nanmin(packets.positions))
    joins = set()
    for before, after in _clock_jumps(first) + _change_of_stream(first, streams):
        if before < after:
            joins.add(_start_of_recording(video, before, after))
    return sorted(joins)


def _clock_jumps(packets: Packets) -> list[ByteRange]:
    """The positions of the packets on either side of each jump."""
    is_known = np.isfinite(packets.positions) & np.isfinite(packets.decode_times)
    positions = packets.positions[is_known].astype(int).tolist()
    times = packets.decode_times[is_known]
    if len(times) < 2:
        return []

    steps = np.diff(times)
    at_keyframe = packets.is_keyframe[is_known][1:] > 0
    lowest = np.where(at_keyframe, STEPS_AT_KEYFRAME[0], STEPS_ELSEWHERE[0])
    highest = np.where(at_keyframe, STEPS_AT_KEYFRAME[1], STEPS_ELSEWHERE[1])
    if len(steps) > 2:
        highest = np.maximum(highest, 10 * np.median(steps))  # a time lapse takes long steps throughout
    clock_restarts = at_keyframe & (times[1:] == times[0])
    jumps = np.flatnonzero((steps < lowest) | (steps > highest) | clock_restarts)
    return [(positions[jump], positions[jump + 1]) for jump in jumps]


def _change_of_stream(first: Packets, streams: list[Packets]) -> list[ByteRange]:
    """The positions on either side of the place where another video stream takes over, if one does."""
    end = int(np.nanmax(first.positions))
    starts = [int(np.nanmin(packets.positions)) for packets in streams]
    later_starts = [start for start in starts if start > end]
    return [(end, min(later_starts))] if later_starts else []


def _start_of_recording(video: EncodedVideo, before: int, after: int) -> int:
    """The position of the headers that lead up to the video packet at `after`."""
    header = PACK_HEADER if is_program_stream(video) else PROGRAM_TABLE_HEADER
    start = max(before + 1, after - HEADER_SEARCH_BYTES)
    offset = read_at(video.file, start, after - start).rfind(header)
    return start + offset if offset >= 0 else after


def _has_keyframe(part: EncodedVideo) -> bool:
    """A corrupt timestamp, or the fragment at the start of a broadcast, makes a part with nothing to show."""
    try:
        return any(packets.is_keyframe.any() for packets in part.once(scan_packets).values())
    except VideoError:
        return False
