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
    """From `clip.srt` or `clip.vtt` in any letter case, else the English or only one among names like `clip.en.vtt`.

    Our own captions, and a camera's readings, count as if they were not there.
    """
    by_language = _subtitle_files(video.parent, video.parent.stat().st_mtime_ns).get(video.stem.lower(), {})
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
    video = Path(video).expanduser()
    by_language = _subtitle_files(video.parent, video.parent.stat().st_mtime_ns).get(video.stem.lower(), {})
    return [path for paths in by_language.values() for path in paths if not holds_captions(path)]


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
    """By stem and language. Listed once, or a folder of videos would take time by the square of their number."""
    paths = sorted(folder.iterdir())
    other_stems = {path.stem.lower() for path in paths if not SUBTITLE_NAME.fullmatch(path.name.lower())}
    files: dict[str, dict[str, list[Path]]] = defaultdict(dict)
    for path in paths:
        if match := SUBTITLE_NAME.fullmatch(path.name.lower()):
            # `talk.old.srt` belongs to `talk.old.mp4`, if there is one.
            whole = path.stem.lower() in other_stems or not match["language"]
            stem, language = (path.stem.lower(), "") if whole else (match["stem"], match["language"])
            files[stem].setdefault(language, []).append(path)
    return files
