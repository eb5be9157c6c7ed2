"""What is said in a video, from wherever that is to be had."""

import math
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from .sampling import Sampling
from .sidecars import read_speech_beside
from .sources import EncodedVideo, VideoSource, open_source
from .subtitles import Cue, read_embedded_subtitles
from .telemetry import is_telemetry
from .whisper import DEFAULT_SPEECH_MODEL, recognise_speech

# The scripts that put no spaces between words: Thai and Lao, Tibetan, Burmese, Khmer, Japanese kana, and Chinese.
UNSPACED_SCRIPT = re.compile(
    r"[\u0e00-\u0eff\u0f00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\uff66-\uff9f"
    r"\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)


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
        if not isinstance(video, EncodedVideo):
            return []
        cues = video.once(_subtitles)
        if cues is None:
            cues = recognise_speech(video, start, end, speech_model) if speech_model else []
    return cues_between(cues, start, end)


def cues_between(cues: Iterable[Cue], start: float, end: float) -> list[Cue]:
    """A cue's words are taken to be evenly spread over its time."""
    inside = []
    for cue in (cue for cue in cues if cue.end >= start and cue.start < end):
        words = _words(cue.text)
        step = (cue.end - cue.start) / len(words)
        if kept := [word for index, word in enumerate(words) if start <= cue.start + (index + 0.5) * step < end]:
            inside.append(Cue(max(cue.start, start), min(cue.end, end), "".join(kept).strip()))
    return inside


def _words(text: str) -> list[str]:
    """Each with the space after it. In a script without spaces, each character counts as a word."""
    words = []
    for run in text.split():
        word = ""
        has_letter = False
        follows_unspaced = False
        for character in map(str, unicodedata.iter_graphemes(run)):
            # Punctuation stays with the word before it.
            if character[0].isalnum():
                is_unspaced = UNSPACED_SCRIPT.match(character) is not None
                if has_letter and (is_unspaced or follows_unspaced):
                    words.append(word)
                    word = ""
                has_letter = True
                follows_unspaced = is_unspaced
            word += character
        words.append(f"{word} ")
    return words


def _subtitles(video: EncodedVideo) -> list[Cue] | None:
    # Only a file opened by its path has a folder. Other sources' names are just labels.
    if video.status and (cues := read_speech_beside(Path(video.name).expanduser())) is not None:
        return cues
    return video.cached(_embedded_speech)


def _embedded_speech(video: EncodedVideo) -> list[Cue] | None:
    for cues in read_embedded_subtitles(video):
        if not is_telemetry(cues):
            return cues
    return None
