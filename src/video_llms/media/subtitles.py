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
# What marks our descriptions of the picture, so that they are never taken for speech. Players show neither.
# SRT has no comments, but it allows anything after a cue's times.
VTT_CAPTION_NOTE = "NOTE Descriptions of the picture, written by video-llms. They are not speech."
SRT_CAPTION_SPACES = " " * 7
CAPTION_MARK = re.compile(rf"^{re.escape(VTT_CAPTION_NOTE)}|--> [\d:,]+{SRT_CAPTION_SPACES}$", re.MULTILINE)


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
    # FFmpeg passes over what it cannot read, without a word. It also drops exact repeats.
    expected = set(re.findall(r"^.*-->.*\n.*\S", text, re.MULTILINE))
    if len(cues) < len(expected) or (kind == "srt" and text and "-->" not in text):
        raise VideoError(f"{path}: is not SRT or WebVTT, or has cues whose times cannot be read")
    return _unroll(cues)


def read_embedded_subtitles(video: EncodedVideo) -> Iterator[list[Cue]]:
    """Each text track: first those in the language of the sound, and among equals the default one."""
    with open_streams(video) as container:
        spoken = getattr(container.streams.best("audio"), "language", None)
        ranks = {}
        for track in container.streams.subtitles:
            flags = type(track.disposition)
            # A forced track holds only signs and foreign lines.
            if track.codec_context and track.name in TEXT_CODECS and not track.disposition & flags.forced:
                ranks[track.index] = (track.language == spoken, bool(track.disposition & flags.default))
    for index in sorted(ranks, key=ranks.__getitem__, reverse=True):
        with open_streams(video) as container:
            cues = list(_decode(container, container.streams[index], video.cached(playback_origin)))
        yield _unroll(cues)


def holds_captions(path: str | os.PathLike) -> bool:
    """Whether `format_captions` wrote the file."""
    return CAPTION_MARK.search(read_text(path)) is not None


def format_subtitles(cues: Iterable[Cue], suffix: str) -> Iterator[str]:
    """The parts of a `.vtt` or `.srt` file of speech, as the cues come."""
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
    # SRT has no escapes, so what players would take for markup becomes its full-width twin.
    twins = {ord(sign): ord(sign) + 0xFEE0 for sign in "<>{}\\"}
    for number, (times, text) in enumerate(_lines(cues), 1):
        yield f"{number}\n{times.replace('.', ',')}{after_times}\n{text.translate(twins)}\n\n"


def _lines(cues: Iterable[Cue]) -> Iterator[tuple[str, str]]:
    """The line of times and the line of text, for each cue that has any text."""
    for cue in cues:
        if text := " ".join(cue.text.replace("\0", "").split()):
            yield f"{_clock(cue.start)} --> {_clock(cue.end)}", text


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def read_text(path: str | os.PathLike) -> str:
    if Path(path).stat().st_size > MAX_FILE_BYTES:
        raise VideoError(f"{path}: is over {MAX_FILE_BYTES // 2**20} MiB, which no subtitle file is")
    try:
        # Despite its home, `detect_encoding` just tells the Unicode encodings apart by their first bytes.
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
    """Automatic captions scroll: each cue repeats the last one's final lines. Others may well say a thing twice."""
    cues = [cue for cue in cues if cue.text.strip()]
    repeats = [_repeated_words(*pair) for pair in pairwise(cues)]
    scrolls = sum(
        count > 0 and one.text != other.text for count, (one, other) in zip(repeats, pairwise(cues), strict=True)
    )
    repeats = [0, *repeats] if scrolls > max(len(repeats) / 3, 1) else [0] * len(cues)
    fresh = (cue._replace(text=" ".join(cue.text.split()[count:])) for cue, count in zip(cues, repeats, strict=True))
    return [cue for cue in fresh if cue.text]


def _repeated_words(previous: Cue, cue: Cue) -> int:
    lines, words = previous.text.splitlines(), cue.text.split()
    tails = (" ".join(lines[first:]).split() for first in range(len(lines)))
    return next((len(tail) for tail in tails if words[: len(tail)] == tail), 0)
