"""What is said in a video, from its subtitles or from speech recognition."""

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
        source: Anything that `load_video` takes.
        start: Where to begin, in seconds of playback. By default, at the start.
        end: Where to stop, in seconds of playback. By default, at the end.
        speech_model: A Whisper model, which runs locally. Its results are cached. With None, only subtitles are read.

    Returns:
        `(start, end, text)` cues in order, or none for a silent video. A cue that crosses `start` or `end` is cut
        between words, so that adjacent windows share no word.
    """
    Sampling(start=start, end=end)  # checks both
    start = start or 0.0
    end = end or math.inf
    with open_source(source) as video:
        if not isinstance(video, EncodedVideo):
            return []
        cues = video.once(_subtitles)
        if cues is None:
            cues = recognise_speech(video, start, end, speech_model) if speech_model else []
    return cues_between(cues, start, end)


def cues_between(cues: Iterable[Cue], start: float, end: float) -> list[Cue]:
    """The cues between two times, cut to fit. A cue's words are assumed to be evenly spread over its duration."""
    inside = []
    for cue in cues:
        if cue.end < start or cue.start >= end:
            continue
        words = _words(cue.text)
        seconds_per_word = (cue.end - cue.start) / len(words)
        kept_words = []
        for index, word in enumerate(words):
            word_middle = cue.start + (index + 0.5) * seconds_per_word
            if start <= word_middle < end:
                kept_words.append(word)
        if kept_words:
            inside.append(Cue(max(cue.start, start), min(cue.end, end), "".join(kept_words).strip()))
    return inside


def _words(text: str) -> list[str]:
    """The words, each with any space after it. In a script without spaces, each character counts as a word."""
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
