"""Timed text: read from a subtitle file or track, and written as WebVTT or SRT."""

import html
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

lazy import av

from .clip import VideoError
from .sources import EncodedVideo
from .streams import open_streams, playback_origin

MAX_FILE_BYTES = 64 * 2**20
TEXT_CODECS = {"ass", "ssa", "mov_text", "srt", "subrip", "text", "webvtt"}
# Caption files are marked, so that they are never read back as speech. Players show neither mark.
# WebVTT gets a comment. SRT has no comments, but it allows trailing spaces after a cue's times.
VTT_CAPTION_NOTE = "NOTE Descriptions of the picture, written by video-llms. They are not speech."
SRT_CAPTION_SPACES = " " * 7
CAPTION_MARK = re.compile(rf"^{re.escape(VTT_CAPTION_NOTE)}|--> [\d:,]+{SRT_CAPTION_SPACES}$", re.MULTILINE)
CUE_WITH_TEXT = re.compile(r"^.*-->.*\n.*\S", re.MULTILINE)
FULL_WIDTH_OFFSET = 0xFEE0  # from an ASCII character to its full-width form


class Cue(NamedTuple):
    """Text, and when it is said or shown, in seconds of playback."""

    start: float
    end: float
    text: str


def read_subtitles(path: str | os.PathLike) -> list[Cue]:
    """An SRT or WebVTT file in UTF-8 or UTF-16. Markup is dropped, and rolling captions give each word once."""
    text = read_text(path).strip()
    kind = "webvtt" if text.startswith("WEBVTT") else "srt"
    with av.open(io.BytesIO(f"{text}\n\n".encode()), "r", format=kind) as container:
        cues = list(_decode(container, container.streams.subtitles[0], 0.0))
    # FFmpeg silently skips a cue that it cannot read, so count them. It also drops exact repeats, hence the set.
    expected_count = len(set(CUE_WITH_TEXT.findall(text)))
    is_other_text = kind == "srt" and text and "-->" not in text
    if len(cues) < expected_count or is_other_text:
        raise VideoError(f"{path}: is not SRT or WebVTT, or has cues whose times cannot be read")
    return _unroll(cues)


def read_embedded_subtitles(video: EncodedVideo) -> Iterator[list[Cue]]:
    """The cues of each text track. Tracks in the language of the sound come first, and then the default track."""
    with open_streams(video) as container:
        spoken_language = getattr(container.streams.best("audio"), "language", None)
        ranks = {}
        for track in container.streams.subtitles:
            flags = type(track.disposition)
            is_text = track.codec_context and track.name in TEXT_CODECS
            is_forced = track.disposition & flags.forced  # such a track holds only signs and foreign lines
            if is_text and not is_forced:
                ranks[track.index] = (track.language == spoken_language, bool(track.disposition & flags.default))
    for index in sorted(ranks, key=lambda index: ranks[index], reverse=True):
        with open_streams(video) as container:
            cues = list(_decode(container, container.streams[index], video.cached(playback_origin)))
        yield _unroll(cues)


def holds_captions(path: str | os.PathLike) -> bool:
    """Whether `format_captions` wrote the file."""
    return CAPTION_MARK.search(read_text(path)) is not None


def format_subtitles(cues: Iterable[Cue], suffix: str) -> Iterator[str]:
    """The text of a `.vtt` or `.srt` file of speech. It is yielded cue by cue, so that it can be streamed."""
    if suffix == ".vtt":
        return _format_vtt(cues, "WEBVTT")
    return _format_srt(cues, "")


def format_captions(cues: Iterable[Cue], suffix: str) -> Iterator[str]:
    """As `format_subtitles`, for descriptions of the picture. The file is marked, and never read as speech."""
    if suffix == ".vtt":
        return _format_vtt(cues, f"WEBVTT\n\n{VTT_CAPTION_NOTE}")
    return _format_srt(cues, SRT_CAPTION_SPACES)


def _format_vtt(cues: Iterable[Cue], header: str) -> Iterator[str]:
    yield f"{header}\n\n"
    for times, text in _lines(cues):
        yield f"{times}\n{html.escape(text, quote=False)}\n\n"


def _format_srt(cues: Iterable[Cue], after_times: str) -> Iterator[str]:
    # SRT has no escapes, so characters that players would read as markup are replaced by their full-width forms.
    full_width = {ord(sign): ord(sign) + FULL_WIDTH_OFFSET for sign in "<>{}\\"}
    for number, (times, text) in enumerate(_lines(cues), 1):
        yield f"{number}\n{times.replace('.', ',')}{after_times}\n{text.translate(full_width)}\n\n"


def _lines(cues: Iterable[Cue]) -> Iterator[tuple[str, str]]:
    """The line of times and the line of text, for each cue that has any text."""
    for cue in cues:
        if text := " ".join(cue.text.replace("\0", "").split()):
            yield f"{_clock(cue.start)} --> {_clock(cue.end)}", text


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def read_text(path: str | os.PathLike) -> str:
    """Read a subtitle or transcript file, in UTF-8 or UTF-16."""
    if Path(path).stat().st_size > MAX_FILE_BYTES:
        raise VideoError(f"{path}: is over {MAX_FILE_BYTES // 2**20} MiB, which no subtitle file is")
    try:
        # `detect_encoding` is not specific to JSON: it tells the Unicode encodings apart by the first bytes.
        return Path(path).read_text(encoding=json.detect_encoding(Path(path).read_bytes()))
    except UnicodeDecodeError:
        raise VideoError(f"{path}: is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None


def _decode(container: Any, track: Any, origin: float) -> Iterator[Cue]:
    for packet in container.demux(track):
        if packet.pts is not None:
            start = float(packet.pts * track.time_base) - origin
            text = "\n".join(part.dialogue.decode(errors="replace") for part in packet.decode())
            yield Cue(start, start + float((packet.duration or 0) * track.time_base), text)


def _unroll(cues: Sequence[Cue]) -> list[Cue]:
    """Drop the repeated words of rolling captions, in which each cue starts with the last lines of the one before.

    Ordinary subtitles may well say something twice, so words are dropped only if much of the file rolls.
    """
    cues = [cue for cue in cues if cue.text.strip()]
    repeated_counts = [0] * len(cues)
    rolling_cues = 0
    for number, (previous, cue) in enumerate(pairwise(cues), 1):
        repeated_counts[number] = _count_repeated_words(previous, cue)
        if repeated_counts[number] and previous.text != cue.text:
            rolling_cues += 1
    is_rolling = rolling_cues > max((len(cues) - 1) / 3, 1)

    unrolled = []
    for cue, repeated_count in zip(cues, repeated_counts, strict=True):
        words = cue.text.split()
        if is_rolling:
            words = words[repeated_count:]
        if words:
            unrolled.append(Cue(cue.start, cue.end, " ".join(words)))
    return unrolled


def _count_repeated_words(previous: Cue, cue: Cue) -> int:
    """How many of a cue's first words repeat the last whole lines of the previous one."""
    previous_lines = previous.text.splitlines()
    words = cue.text.split()
    for first_line in range(len(previous_lines)):
        last_words = " ".join(previous_lines[first_line:]).split()
        if words[: len(last_words)] == last_words:
            return len(last_words)
    return 0
