"""What is said in a video, from wherever that is to be had."""

import math
from collections.abc import Iterable
from pathlib import Path

from .clip import Clip
from .sampling import Sampling
from .sources import EncodedVideo, VideoSource, open_source
from .subtitles import Cue, find_subtitle_file, read_embedded_subtitles, read_subtitles
from .whisper import DEFAULT_SPEECH_MODEL, recognise_speech


def load_transcript(
    source: VideoSource,
    start: float | None = None,
    end: float | None = None,
    *,
    speech_model: str | None = DEFAULT_SPEECH_MODEL,
) -> list[Cue]:
    """The speech between two times: from an SRT or WebVTT file beside the video, a subtitle track, or Whisper.

    Args:
        speech_model: A Whisper model, which runs on this machine, once. With None, only subtitles are read.

    Returns:
        `(start, end, text)` cues in order, or none for a silent video. A cue that crosses `start` or `end` is cut
        between words, so that windows side by side share no word.
    """
    Sampling(start=start, end=end)
    start, end = start or 0.0, end or math.inf
    with open_source(source) as video:
        if isinstance(video, Clip):
            return []
        cues = video.once(_subtitles)
        if cues is None:
            cues = recognise_speech(video, start, end, speech_model) if speech_model else []
    return cues_between(cues, start, end)


def cues_between(cues: Iterable[Cue], start: float, end: float) -> list[Cue]:
    """A cue's words are taken to be evenly spread over its time."""
    inside = []
    for cue in (cue for cue in cues if cue.end >= start and cue.start < end):
        words = cue.text.split()
        step = (cue.end - cue.start) / len(words)
        if kept := [word for index, word in enumerate(words) if start <= cue.start + (index + 0.5) * step < end]:
            inside.append(Cue(max(cue.start, start), min(cue.end, end), " ".join(kept)))
    return inside


def _subtitles(video: EncodedVideo) -> list[Cue] | None:
    # Only a file opened by its path has a folder. Other sources' names are just labels.
    beside = find_subtitle_file(Path(video.name).expanduser()) if video.status else None
    return read_subtitles(beside) if beside else read_embedded_subtitles(video)
