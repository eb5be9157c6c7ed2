"""Find the subtitle file beside a video that holds its speech."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import xxhash

from .clip import VideoError
from .subtitles import Cue, holds_captions, read_subtitles, read_text
from .telemetry import is_telemetry

SUBTITLE_NAME = re.compile(r"(?P<stem>.+?)(\.(?P<language>[a-z]{2,3}([-_]\w+)*))?\.(srt|vtt)")
ENGLISH = re.compile(r"eng?([-_].*)?")


def read_speech_beside(video: Path) -> list[Cue] | None:
    """The speech in the video's subtitle file, or None if it has none.

    `clip.srt` or `clip.vtt` comes first, in any letter case. Among names like `clip.en.vtt`, the English one is used,
    or else the only one. Captions that this package wrote, and a camera's telemetry, are ignored.
    """
    by_language = _files_by_language(video)
    preferred = ["", *filter(ENGLISH.fullmatch, by_language)]
    for language in preferred:
        if (cues := _first_speech(by_language.get(language, ()))) is not None:
            return cues

    others = {}
    for language, paths in by_language.items():
        if language not in preferred and (cues := _first_speech(paths)) is not None:
            others[language] = cues
    if len(others) > 1:
        raise VideoError(f"{video}: has subtitles in {', '.join(others)}. Name the spoken one {video.stem}.srt")
    return next(iter(others.values()), None)


def subtitle_files_beside(video: str | Path) -> list[Path]:
    """Every file that `read_speech_beside` could take the video's speech from."""
    by_language = _files_by_language(Path(video).expanduser())
    return [path for paths in by_language.values() for path in paths if not holds_captions(path)]


def _files_by_language(video: Path) -> dict[str, list[Path]]:
    """A file whose name gives no language is listed under the empty string."""
    folder = video.parent
    return _subtitle_files(folder, folder.stat().st_mtime_ns).get(video.stem.lower(), {})


def _first_speech(paths: Iterable[Path]) -> list[Cue] | None:
    for path in paths:
        cues = _speech_in(path, xxhash.xxh3_128_digest(read_text(path).encode()))
        if cues is not None:
            return cues
    return None


@lru_cache(maxsize=16)
def _speech_in(path: Path, digest: bytes) -> list[Cue] | None:
    """None if the file holds no speech. It is parsed once for each `digest` of its text, and not once for each row."""
    if holds_captions(path):
        return None
    cues = read_subtitles(path)
    return None if is_telemetry(cues) else cues


@lru_cache(maxsize=16)
def _subtitle_files(folder: Path, modified: int) -> dict[str, dict[str, list[Path]]]:
    """A folder's subtitle files, by their video's stem and then by language.

    The result is cached until the folder is `modified`. Listing it again for each video would take quadratic time.
    """
    paths = sorted(folder.iterdir())
    other_stems = {path.stem.lower() for path in paths if not SUBTITLE_NAME.fullmatch(path.name.lower())}
    files: dict[str, dict[str, list[Path]]] = defaultdict(dict)
    for path in paths:
        match = SUBTITLE_NAME.fullmatch(path.name.lower())
        if match is None:
            continue
        stem = path.stem.lower()
        # `talk.old.srt` belongs to `talk.old.mp4` if there is one. Otherwise, `old` is a language.
        if match["language"] and stem not in other_stems:
            files[match["stem"]].setdefault(match["language"], []).append(path)
        else:
            files[stem].setdefault("", []).append(path)
    return files
