"""Find a row's start and end among its columns of times, whatever they are called."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from .cells import Cell, cell_structure, cell_text, header_words
from .errors import TableError

# The words in a header that say which time its column holds.
ROLES = {
    **dict.fromkeys("start starts starting begin begins beginning onset".split(), "start"),
    **dict.fromkeys("end ends ending stop stops finish".split(), "end"),
    **dict.fromkeys("duration dur".split(), "duration"),
}
# These words also head columns that have nothing to do with time.
LOOSE_ROLES = {
    **dict.fromkeys("from in".split(), "start"),
    **dict.fromkeys("to until till out".split(), "end"),
    **dict.fromkeys("length len".split(), "duration"),
    **dict.fromkeys("segment span window interval time times timestamp timestamps".split(), "span"),
    "offset": "offset",
}
# Words that may stand beside those without changing their meaning.
FILLER_WORDS = set(
    "time timestamp stamp timecode ts t at of the point offset video clip segment seg event action moment "
    "scene window range s sec secs second seconds".split()
)
OTHER_UNITS = set(
    "ms msec millis millisecond milliseconds us ns frame frames idx index min mins minute minutes hours hh mm".split()
)
DATE_WORDS = {"date", "datetime", "day", "year"}
# A format in a header, such as `(mm:ss)` or `(h:mm:ss.ms)`, once its punctuation is gone.
CLOCK_FORMAT = re.compile(r"\b(?P<hours>h{1,2} )?(m{1,2} ss?|min sec|minutes seconds)( (ms|s+|f{3,}|m{3}|0+))?\b")
# The first word of a header such as `starttime` or `tend`.
JOINED_WORDS = re.compile(r"\b(start|begin|end|stop)(?=time|sec|frame|ms\b)|\b(t|clip)(?=start|end|stop)")
TIME = re.compile(r"((\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?)( ?s(ecs?|econds)?)?")
# `1,200.25`, `1.200,25` or `1 200,25`. With both a group separator and a decimal sign, these are unambiguous.
GROUPED_SECONDS = re.compile(r"[1-9]\d{0,2}(?P<separator>[,. ])\d{3}(?!(?P=separator))[.,]\d+")
# This matches more than `TIME` does, so that a cell such as `1m30s` is refused and not ignored.
ANY_TIME = re.compile(r"[.,]?\d(?:[\d:.,; ]|[hms]|min|secs?|seconds)*")
RANGE_SEPARATOR = re.compile(r"\s*(?:-+>|[-\u2013\u2014~]|to)\s*")


@dataclass(frozen=True)
class TimeHeader:
    """What a column's header says about the times in it.

    Attributes:
        role: "start", "end" or "duration", "span" for both ends in one cell, or "offset", which can be either end.
        is_loose: The column may hold something else, so a cell counts only if it looks like a time.
        has_other_unit: Its times are not in seconds.
        has_other_words: It may be the time of something other than the clip, as in `goal_start`.
        clock_parts: 2 if the header says `mm:ss`, and 3 if it says `hh:mm:ss`.
    """

    role: str
    is_loose: bool
    has_other_unit: bool
    has_other_words: bool
    clock_parts: int | None


@dataclass(frozen=True)
class TimeCell:
    header: str
    text: str | None
    meaning: TimeHeader


@lru_cache(maxsize=1024)
def time_header(header: str) -> TimeHeader | None:
    """None if the column holds no times of the clip."""
    text = JOINED_WORDS.sub(r"\g<0> ", header_words(header))
    text = text.replace(" in ", " ")  # as in `start in seconds`
    clock_parts = None
    if clock := CLOCK_FORMAT.search(text):
        clock_parts = 3 if clock["hours"] else 2
        text = text.replace(clock[0], "")

    words = text.split()
    role_words = [word for word in words if word in ROLES]
    loose_role_words = [word for word in LOOSE_ROLES if word in words]
    if not (role_words or loose_role_words) or DATE_WORDS.intersection(words):
        return None
    name = (role_words or loose_role_words)[0]
    role = ROLES.get(name) or LOOSE_ROLES[name]
    roles = {ROLES[word] for word in role_words}
    if "start" in roles and "end" in roles:
        role = "span"

    other_words = set(words) - {name, *role_words} - FILLER_WORDS - OTHER_UNITS
    if other_words and not role_words:
        return None
    if role == "duration" and "video" in words:
        return None  # the length of the whole video
    return TimeHeader(
        role=role,
        is_loose=not role_words or bool(other_words) or role == "span",
        has_other_unit=bool(OTHER_UNITS.intersection(words)),
        has_other_words=bool(other_words),
        clock_parts=clock_parts,
    )


def read_times(cells: Sequence[Cell]) -> dict[str, float | None]:
    """The `start` and `end` in seconds that a row's time columns give. Either is left out if no column gives it."""
    by_role = _cells_by_role(cells)
    starts = by_role["start"]
    ends = by_role["end"]
    durations = by_role["duration"]
    # Without both ends, a header such as `answer_start` is most likely about something else.
    if not (starts and (ends or durations)):
        starts = [cell for cell in starts if not cell.meaning.has_other_words]
        ends = [cell for cell in ends if not cell.meaning.has_other_words]

    times = {}
    if starts:
        times["start"] = _agreed_seconds(starts, "start")
    if ends:
        times["end"] = _agreed_seconds(ends, "end")

    # A duration gives the end of a row that has a start and no end. Otherwise it is the video's length.
    has_start = times.get("start") is not None or (starts and not ends)
    if has_start and times.get("end") is None:
        duration = _agreed_seconds(durations, "duration")
        if duration is not None:
            times["end"] = (times["start"] or 0) + duration
    elif not starts and times.get("end") is not None and any(cell.text for cell in durations):
        raise TableError(f"{durations[0].header!r} could be the video's or the clip's; add a 'start' column")
    return times


def _cells_by_role(cells: Sequence[Cell]) -> dict[str, list[TimeCell]]:
    by_role: dict[str, list[TimeCell]] = {"start": [], "end": [], "duration": [], "offset": []}
    for header, value in cells:
        meaning = time_header(header)
        if meaning is None:
            continue
        if meaning.role == "span":
            for role, text in zip(("start", "end"), _span_ends(value, header), strict=False):
                by_role[role].append(TimeCell(header, text, meaning))
        elif not meaning.is_loose or _looks_like_time(value):
            by_role[meaning.role].append(TimeCell(header, cell_text(value, header), meaning))

    # An "offset" is the end if there is a start column, as in onset and offset. Otherwise it is the start.
    offsets = by_role.pop("offset")
    if by_role["start"] and not by_role["end"]:
        by_role["end"] = offsets
    elif not by_role["start"] and (by_role["duration"] or by_role["end"]):
        by_role["start"] = offsets
    return by_role


def _span_ends(value: Any, header: str) -> list[str]:
    """The two times in a cell such as `[3, 7]` or `0:03-0:07`, or none if it holds something else."""
    try:
        ends = cell_structure(value, header)
    except TableError:
        return []
    if isinstance(ends, str):
        ends = RANGE_SEPARATOR.split(ends.strip())
    if isinstance(ends, list) and len(ends) == 2 and all(map(_looks_like_time, ends)):
        return [str(end).strip() for end in ends]
    return []


def _looks_like_time(value: Any) -> bool:
    return not isinstance(value, list | dict) and ANY_TIME.fullmatch(str(value).strip()) is not None


def _agreed_seconds(cells: Sequence[TimeCell], role: str) -> float | None:
    """The time on which all the columns for one role agree.

    A doubtful column is refused and not ignored, because that could select the wrong stretch of video.
    """
    clear = [cell for cell in cells if not (cell.meaning.has_other_unit or cell.meaning.has_other_words)]
    # Loosely named columns count only if no plainly named one has a time.
    plain = [cell for cell in clear if cell.text and not cell.meaning.is_loose]
    seconds = {cell.header: _seconds(cell.text, cell) for cell in plain or clear if cell.text}
    if len(set(seconds.values())) > 1:
        raise TableError(f"the cells {' and '.join(map(repr, seconds))} give different {role} times; keep one")
    if seconds:
        return seconds.popitem()[1]

    for cell in cells:
        if cell.text and cell.meaning.has_other_unit:
            raise TableError(f"times must be in seconds, and those under {cell.header!r} are not")
        if cell.text and not clear:
            raise TableError(f"{cell.header!r} could be the clip's {role}; if so name it {role!r}, or else remove it")
    return None


def _seconds(text: str, cell: TimeCell) -> float:
    plain = unicodedata.normalize("NFKC", text)
    if grouped := GROUPED_SECONDS.fullmatch(plain):
        plain = plain.replace(grouped["separator"], "")
    time = TIME.fullmatch(plain)
    if time is None:
        raise TableError(f"{cell.header} must be seconds, M:SS or H:MM:SS, got {text!r:.40}")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", time[1]):
        raise TableError(f"{cell.header} {text!r} is ambiguous; write seconds with a decimal point and no separators")

    parts = [float(part) for part in time[1].replace(",", ".").split(":")]
    if not _fits_clock_format(parts, cell.meaning.clock_parts):
        raise TableError(f"{cell.header} {text!r} is ambiguous; write it as the header says")
    seconds = 0.0
    for part in parts:
        seconds = seconds * 60 + part
    return seconds


def _fits_clock_format(parts: list[float], clock_parts: int | None) -> bool:
    """Under `mm:ss`, `1.30` may mean 1:30, and a spreadsheet turns a typed `1:05` into `01:05:00`."""
    if clock_parts is None:
        return True
    if len(parts) == 1:
        return parts[0].is_integer() and parts[0] < 60
    if len(parts) <= clock_parts or not any(parts):
        return True
    # `00:01:05` is safe. A time that a spreadsheet has shifted would end in `:00`.
    return parts[0] == 0 and parts[-1] != 0
