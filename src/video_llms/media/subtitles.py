"""Timed text: read from a subtitle file or track, and written as WebVTT or SRT."""

import html
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from .clip import VideoError
from .sources import EncodedVideo
from .streams import open_streams, playback_origin

MAX_FILE_BYTES = 64 * 2**20
SUBTITLE_NAME = re.compile(r"(?P<stem>.+?)(\.(?P<language>[a-z]{2,3}([-_]\w+)*))?\.(srt|vtt)")
TEXT_CODECS = {"ass", "ssa", "mov_text", "srt", "subrip", "text", "webvtt"}


class Cue(NamedTuple):
    """Text, and when it is said or shown, in seconds of playback."""

    start: float
    end: float
    text: str


def read_subtitles(path: str | os.PathLike) -> list[Cue]:
    """An SRT or WebVTT file in UTF-8. Markup is dropped, and rolling captions give each word once."""
    import av

    if Path(path).stat().st_size > MAX_FILE_BYTES:
        raise VideoError(f"{path}: is over {MAX_FILE_BYTES // 2**20} MiB, which no subtitle file is")
    try:
        text = Path(path).read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError:
        raise VideoError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    kind = "webvtt" if text.startswith("WEBVTT") else "srt"
    with av.open(io.BytesIO(f"{text}\n\n".encode()), "r", format=kind) as container:
        cues = list(_decode(container, container.streams.subtitles[0], 0.0))
    # FFmpeg passes over what it cannot read, without a word. It also drops exact repeats.
    expected = set(re.findall(r"^.*-->.*\n.*\S", text, re.MULTILINE))
    if len(cues) < len(expected) or (kind == "srt" and text and "-->" not in text):
        raise VideoError(f"{path}: is not SRT or WebVTT, or has cues whose times cannot be read")
    return _unroll(cues)


def read_embedded_subtitles(video: EncodedVideo) -> list[Cue] | None:
    """The text track in the language of the sound, or else the default one. None if there is no such track."""
    with open_streams(video) as container:
        spoken = getattr(container.streams.best("audio"), "language", None)
        # A forced track holds only signs and foreign lines.
        tracks = [
            track
            for track in container.streams.subtitles
            if track.codec_context
            and track.name in TEXT_CODECS
            and not track.disposition & type(track.disposition).forced
        ]
        if not tracks:
            return None
        track = max(tracks, key=lambda it: (it.language == spoken, bool(it.disposition & type(it.disposition).default)))
        return _unroll(list(_decode(container, track, playback_origin(container))))


def find_subtitle_file(video: Path) -> Path | None:
    """`clip.srt` or `clip.vtt` in any letter case, else the English or only one among names like `clip.en.vtt`."""
    by_language = _subtitle_files(video.parent, video.parent.stat().st_mtime_ns).get(video.stem.lower(), {})
    english = [language for language in by_language if re.match(r"eng?\b", language.replace("_", "-"))]
    if "" in by_language or english:
        return by_language.get("") or by_language[english[0]]
    if len(by_language) > 1:
        raise VideoError(f"{video}: has subtitles in {', '.join(by_language)}. Name the spoken one {video.stem}.srt")
    return next(iter(by_language.values()), None)


def format_subtitles(cues: Iterable[Cue], suffix: str) -> Iterator[str]:
    """The parts of a `.vtt` or `.srt` file, as the cues come."""
    if suffix == ".vtt":
        yield "WEBVTT\n\n"
    for number, cue in enumerate((cue for cue in cues if cue.text.strip()), 1):
        times, text = f"{_clock(cue.start)} --> {_clock(cue.end)}", " ".join(cue.text.replace("\0", "").split())
        if suffix == ".vtt":
            yield f"{times}\n{html.escape(text, quote=False)}\n\n"
        else:  # SRT has no escapes, so what players would take for markup becomes its full-width twin
            twins = {ord(sign): ord(sign) + 0xFEE0 for sign in "<>{}\\"}
            yield f"{number}\n{times.replace('.', ',')}\n{text.translate(twins)}\n\n"


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


@lru_cache(maxsize=16)
def _subtitle_files(folder: Path, modified: int) -> dict[str, dict[str, Path]]:
    """By stem and language. Listed once, or a folder of videos would take time by the square of their number."""
    paths = sorted(folder.iterdir())
    other_stems = {path.stem.lower() for path in paths if not SUBTITLE_NAME.fullmatch(path.name.lower())}
    files: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in paths:
        if match := SUBTITLE_NAME.fullmatch(path.name.lower()):
            # `talk.old.srt` belongs to `talk.old.mp4`, if there is one.
            whole = path.stem.lower() in other_stems or not match["language"]
            stem, language = (path.stem.lower(), "") if whole else (match["stem"], match["language"])
            files[stem].setdefault(language, path)
    return files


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
