"""`load_utterances`: cut narrated videos into utterances, for pretraining."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from datasets import Dataset
from tqdm.auto import tqdm

from ..defaults import MAX_BROKEN_SHARE
from ..feedback import VideoWarning
from ..media import Cue, VideoError, load_transcript, open_source, video_duration
from ..media.whisper import DEFAULT_SPEECH_MODEL
from .errors import TableError
from .rows import Segment, iterate_rows
from .tables import build_table, load_table

MIN_SECONDS = 5.0


def load_utterances(
    source: str | os.PathLike | Dataset,
    split: str | None = None,
    *,
    min_seconds: float = MIN_SECONDS,
    speech_model: str | None = DEFAULT_SPEECH_MODEL,
    max_broken_share: float = MAX_BROKEN_SHARE,
    split_turns: bool = False,
) -> Dataset:
    """One row for each utterance in a folder or table of videos. No labels are needed.

    Speech comes from the table's `transcript` column, or else from `load_transcript`.

    Args:
        source: Anything that `load_table` takes.
        min_seconds: Cues are joined until they last this long.
        max_broken_share: Videos that cannot be read are skipped with a warning, up to this share of all.
        split_turns: As for `load_table`.

    Returns:
        The columns `video`, `start`, `end`, `transcript`, and `next_transcript` for the utterance that follows.
    """
    videos: dict[str, dict[Segment, str | None]] = defaultdict(dict)
    for row in iterate_rows(load_table(source, split, needs_target=False, split_turns=split_turns)):
        if isinstance(row["video"], list):
            raise TableError(
                f"{Segment.of(row).name}: pretraining needs a video file or a folder, not a list of frames."
            )
        videos[row["video"]][Segment.of(row)] = row.get("transcript")

    rows: list[dict[str, Any]] = []
    broken = []
    for video, segments in tqdm(videos.items(), "Finding speech", unit="video", disable=None):
        try:
            rows += _video_rows(video, segments, min_seconds, speech_model)
        except VideoError as error:
            broken.append(str(error))
            if len(broken) > max_broken_share * len(videos):
                raise VideoError(
                    f"Over {max_broken_share:.0%} of the videos cannot be read: {'; '.join(broken[-3:])}"
                ) from None
            warnings.warn(f"Skipping {error}", VideoWarning, stacklevel=2)
    name = "<dataset>" if isinstance(source, Dataset) else str(Path(source))
    if not rows:
        raise TableError(f"{name}: no video has any speech, subtitles or transcript.")
    return build_table(rows, name)


def join_cues(cues: Iterable[Cue], min_seconds: float) -> list[Cue]:
    """Join neighbours until each lasts `min_seconds`, but never across a silence that long."""
    joined: list[Cue] = []
    for cue in cues:
        if joined:
            last = joined[-1]
            is_short = last.end - last.start < min_seconds
            is_close = cue.start - last.end < min_seconds
            if is_short and is_close:
                joined[-1] = Cue(last.start, max(last.end, cue.end), f"{last.text} {cue.text}")
                continue
        joined.append(cue)
    return joined


def _video_rows(
    video: str, segments: dict[Segment, str | None], min_seconds: float, speech_model: str | None
) -> list[dict[str, Any]]:
    """The rows for one video, given each of its segments with its transcript, if the table has one.

    An utterance's next one is looked for within its passage. The segments that have transcripts form one passage
    together. Each other segment is a passage of its own, whose speech is looked up.
    """
    passages = []
    given_cues = []
    with open_source(video) as opened:
        duration = video_duration(opened)
        for segment, text in segments.items():
            if text is None:
                passages.append(load_transcript(opened, **segment.window, speech_model=speech_model))
            elif text:
                given_cues.append(Cue(segment.start or 0.0, segment.end or duration, text))
    passages.append(sorted(given_cues))

    rows: list[dict[str, Any]] = []
    for cues in passages:
        rows += _rows(video, join_cues(cues, min_seconds), duration)
    return rows


def _rows(video: str, utterances: list[Cue], duration: float) -> Iterator[dict[str, Any]]:
    for present, future in zip_longest(utterances, utterances[1:]):
        end = min(present.end, duration)  # subtitles can run on after the last frame
        if present.start < end:
            yield {
                "video": video,
                "start": present.start,
                "end": end,
                "transcript": present.text,
                "next_transcript": future.text if future else None,
            }
