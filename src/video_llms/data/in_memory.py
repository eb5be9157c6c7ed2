"""Standardise rows that reach training or evaluation without going through `load_table`."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from .cells import is_written_list
from .columns import COLUMNS, TARGETS, Row, clean_record, column_for


def standard_row(row: Row) -> Row:
    """The row as `load_table` would read it, but with its video untouched and its unknown columns kept."""
    if _is_standard(row):
        return row

    cells = []
    unknown = {}
    for header, value in row.items():
        column = column_for(header) if isinstance(header, str) else None
        # An alias such as `file_name` is left alone if the standard column is filled too.
        if column is None or (header != column and row.get(column) is not None):
            unknown[header] = value
        else:
            cells.append((header, value))
    (cleaned,) = clean_record(cells).rows
    return unknown | cleaned


def _is_standard(row: Row) -> bool:
    """Whether a row needs no cleaning. This must be quick, as most rows come from `load_table` and are read often."""
    if not _has_standard_headers(tuple(row)):
        return False
    for column, value in row.items():
        if value is not None and column in CELL_CHECKS and not CELL_CHECKS[column](value):
            return False
    return row.get("choices") is None or _answers_are_choices(row)


@lru_cache(maxsize=64)
def _has_standard_headers(headers: tuple) -> bool:
    return all(header in COLUMNS or column_for(str(header)) is None for header in headers)


def _is_video(value: Any) -> bool:
    return not is_written_list(value)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_seconds(value: Any) -> bool:
    return isinstance(value, int | float) and not math.isnan(value)  # NaN is pandas' empty cell


def _is_tracks(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(track, Mapping) and "relative" in track for track in value)


def _is_texts(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(text, str) for text in value)
    return isinstance(value, str) and not is_written_list(value)


CELL_CHECKS = {
    "video": _is_video,
    "question": _is_text,
    "transcript": _is_text,
    "start": _is_seconds,
    "end": _is_seconds,
    "tracks": _is_tracks,
    **dict.fromkeys(TARGETS, _is_texts),
}


def _answers_are_choices(row: Row) -> bool:
    choices = row["choices"]
    if not (isinstance(choices, list) and all(isinstance(choice, str) and choice.strip() for choice in choices)):
        return False
    answers = row.get("answer" if row.get("question") else "label") or []
    if isinstance(answers, str):
        answers = [answers]
    return set(answers) <= set(choices)
