"""Recognise a table's headers, and convert each record to a row with the standard columns."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..media.stills import is_still_image
from .cells import Cell, cell_list, cell_structure, cell_text, header_words, is_written_list
from .choices import Choices, read_choices
from .conversations import Exchange, read_conversation
from .errors import TableError
from .times import read_times, time_header
from .tracks import parse_tracks

COLUMNS = tuple(
    "video question answer caption label transcript next_transcript tracks choices start end type id".split()
)
TARGETS = ("answer", "caption", "label")
LIST_COLUMNS = (*TARGETS, "choices")  # their cells may hold several texts
# For each standard column, a pattern for the headers that mean it. It is matched against `header_words`.
HEADERS = {
    "video": r"videos|video( ?(path|file|file ?name|url))?|file ?name",
    "question": r"question",
    "answer": r"answers?( ?\d+)?",
    "caption": r"captions?( ?\d+)?",
    "label": r"label",
    "transcript": r"transcript(ion)?",
    "next_transcript": r"next transcript",
    "tracks": r"tracks",
    "choices": r"(answer )?(choice|option)s?( ?\d+| [a-z])?|(choice|option)[a-h]|candidates",
    "type": r"(question )?type",
    "id": r"id",
    # These become other columns.
    "conversation": r"conversations?|messages",
    "bare option": r"[a-h]|a\d",
}

Row = dict[str, Any]


@dataclass
class CleanRecord:
    """A record's rows: one, or one for each exchange of a conversation.

    Attributes:
        answered_by_letter: An answer was a letter that stood for a choice.
        doubtful_answer: An answer that is one choice's words and another's letter. It was read as words.
    """

    rows: list[Row]
    answered_by_letter: bool = False
    doubtful_answer: str | None = None


class LetterCheck:
    """Refuses a table in which it is unclear whether an answer is a letter or an option's words.

    With the choices `B` and `A`, the answer `A` is read as words. That may be wrong if other rows answer by letter.
    """

    def __init__(self) -> None:
        self._lettered_row: str | None = None
        self._doubtful_cell: str | None = None

    def add(self, record: CleanRecord, where: str) -> None:
        if record.answered_by_letter:
            self._lettered_row = self._lettered_row or where
        if record.doubtful_answer:
            self._doubtful_cell = self._doubtful_cell or f"the answer {record.doubtful_answer!r} in {where}"
        if self._lettered_row and self._doubtful_cell:
            raise TableError(
                f"{self._doubtful_cell} is one choice's words and another's letter, and {self._lettered_row} answers "
                "by letter; write all the answers in words"
            )


@lru_cache(maxsize=1024)
def column_for(header: str) -> str | None:
    """The standard name for a header, ignoring letter case and punctuation. Every column of times gives "time"."""
    words = header_words(header)
    for column, pattern in HEADERS.items():
        if re.fullmatch(pattern, words):
            return column
    return "time" if time_header(header) else None


def clean_record(cells: Iterable[Cell], split_turns: bool = False) -> CleanRecord:
    """Read the known columns of a record.

    An empty cell becomes None, several answers become a list, and an option's letter becomes the option's words.
    """
    found = defaultdict(list)
    for header, value in cells:
        if column := column_for(header):
            found[column].append((header, value))

    time_cells = found.pop("time", None)
    conversation_cells = found.pop("conversation", ())
    bare_options = found.pop("bare option", ())
    option_cells = found.pop("choices", None) or _keep_if_option_series(bare_options)

    row = {column: _read_column(column, column_cells) for column, column_cells in found.items()}
    if time_cells:
        row |= read_times(time_cells)
    record = CleanRecord([row])
    if conversation_cells:
        record.rows = _conversation_rows(row, conversation_cells, split_turns)
    if option_cells:
        _apply_choices(record, read_choices(option_cells))
    return record


def check_row(row: Row, needs_target: bool) -> None:
    """Refuse a row that lacks a cell which its task needs, or whose times select nothing."""
    for column in ("video", *_needed_columns(row, needs_target)):
        if row.get(column) is None:
            raise TableError(f"the '{column}' cell is empty" if column in row else f"there is no '{column}' column")

    start = row.get("start") or 0
    if row.get("end") is not None and row["end"] <= start:
        raise TableError(f"end ({row['end']:g} s) must come after start ({start:g} s)")


def _needed_columns(row: Row, needs_target: bool) -> list[str]:
    if row.get("tracks") is not None:
        return ["question"]

    has_other_task = row.get("caption") or row.get("label")
    is_question_row = row.get("question") or row.get("answer") or ("question" in row and not has_other_task)
    if is_question_row:
        return ["question", "answer"] if needs_target else ["question"]
    if has_other_task or not needs_target:
        return []

    empty_targets = [column for column in TARGETS if column in row]
    if not empty_targets:
        raise TableError("there is no 'answer', 'caption' or 'label' column")
    return empty_targets


def _read_column(column: str, cells: Sequence[Cell]) -> Any:
    if column in TARGETS:
        return _texts(cells)
    if len(cells) > 1:
        raise TableError(f"{len(cells)} columns could be the {column!r} column; rename all but one")

    header, value = cells[0]
    if column == "video":
        return _video(value, header)
    if column == "tracks":
        try:
            return parse_tracks(value)
        except ValueError as error:
            raise TableError(f"the 'tracks' cell {error}") from None
    text = cell_text(value, header)
    if column == "transcript" and isinstance(value, str):
        return text or ""  # an empty transcript means that nothing is said, and None that it is unknown
    return text


def _texts(cells: Sequence[Cell]) -> str | list[str] | None:
    """Read answers, captions or labels. The result is a list if there are several columns or a list-valued cell."""
    texts = []
    needs_list = len(cells) > 1
    for header, value in cells:
        items = cell_list(value, header)
        if items is None:
            items = [value]
        elif not isinstance(value, str):
            needs_list = True
        for item in items:
            if text := cell_text(item, header):
                texts.append(text)
    if not texts:
        return None
    if needs_list or len(texts) > 1:
        return texts
    return _as_one_text(texts[0])


def _as_one_text(text: str | None) -> str | list[str] | None:
    """Text that looks like a list, such as a reply in JSON, is wrapped in a list so that it is never parsed as one."""
    if not text:
        return None
    return [text] if is_written_list(text) else text


def _video(value: Any, header: str) -> Any:
    """A path, a list of paths of frames, or a video that is already in memory."""
    if isinstance(value, str):
        if not is_written_list(value):
            return cell_text(value, header)
        value = cell_list(value, header)
    # `videos` is a list of videos, each of which may be a list of frames.
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list | Mapping | bytes):
        value = value[0]

    if isinstance(value, Mapping):
        return value if value.get("bytes") or value.get("path") else None
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return cell_text(value, header)
    if isinstance(value, list | tuple) and all(isinstance(item, str | os.PathLike) for item in value):
        return _listed_paths([cell_text(os.fspath(item), header) or "" for item in value], header)
    return value


def _listed_paths(paths: list[str], header: str) -> str | list[str] | None:
    # Only one file with each suffix is opened, because there may be thousands of frames.
    path_by_suffix = {path.rpartition(".")[2]: path for path in paths}
    if paths and all(map(is_still_image, path_by_suffix.values())):
        return paths
    if len(paths) > 1:
        raise TableError(f"the {header!r} cell lists {len(paths)} files. A row takes one video, or a list of images")
    return paths[0] if any(paths) else None


def _conversation_rows(row: Row, cells: Sequence[Cell], split_turns: bool) -> list[Row]:
    if len(cells) > 1:
        filled_cells = [(header, value) for header, value in cells if value is not None and value != ""]
        cells = filled_cells or cells[:1]
    if len(cells) > 1:
        raise TableError(f"{len(cells)} columns could be the conversation; rename all but one")

    header, value = cells[0]
    turns = cell_structure(value, header)
    if not isinstance(turns, list) or not turns:
        has_own_task = any(row.get(column) for column in ("question", *TARGETS))
        is_blank = not turns and not row.get("video")
        if has_own_task or is_blank:
            return [row]
        raise TableError(f"the {header!r} cell must be a list of turns, each with its role and content")

    conversation = read_conversation(turns, header)
    if len(conversation.exchanges) > 1 and not split_turns:
        raise TableError(
            f"{header!r} has {len(conversation.exchanges)} questions, and a model learns one at a time, without the "
            "turns before it. If each makes sense alone, pass --split-turns, or use load_table(..., split_turns=True)"
        )
    for named in conversation.videos:
        video = _video(named, header)
        if row.get("video") is None:
            row["video"] = video
        elif not _is_same_video(video, row["video"]):
            raise TableError(f"the {header!r} cell names a second video. A row takes one video")
    return [_exchange_row(row, exchange, header) for exchange in conversation.exchanges]


def _is_same_video(video: Any, other: Any) -> bool:
    """Paths are compared by value. Frames in memory must be the same object."""
    return video is other or (isinstance(video, str | list) and video == other)


def _exchange_row(row: Row, exchange: Exchange, header: str) -> Row:
    if row.get("question"):
        # Some tables give each question twice: bare, and as a conversation with more instructions.
        if row["question"] not in (exchange.question or ""):
            raise TableError(f"the 'question' and {header!r} cells ask different things; keep one")
        return row | {"answer": row.get("answer") or _as_one_text(exchange.answer)}
    if exchange.question is None:
        return row | {"caption": _as_one_text(exchange.answer) or row.get("caption")}
    return row | {"question": exchange.question, "answer": _as_one_text(exchange.answer) or row.get("answer")}


def _keep_if_option_series(cells: Sequence[Cell]) -> Sequence[Cell]:
    """Columns such as `A` or `a0` are options only in a series. A lone `a` is more likely an answer."""
    if not cells:
        return cells
    names = {header_words(header) for header, _ in cells}
    return cells if names >= {"a", "b"} or names >= {"a0", "a1"} else ()


def _apply_choices(record: CleanRecord, choices: Choices | None) -> None:
    """Add the choices to each row, and replace an answer's letter by its words, because models never see letters."""
    for row in record.rows:
        row["choices"] = choices.texts if choices else None
        column = "answer" if row.get("question") else "label"
        if choices is None or not row.get(column):
            continue

        is_list = isinstance(row[column], list)
        answers = row[column] if is_list else [row[column]]
        named = []
        for answer in answers:
            choice = choices.named_by(answer, column)
            by_letter = choices.at_letter(answer)
            if by_letter == choice and answer != choice:
                record.answered_by_letter = True
            elif by_letter not in (None, choice) and len(answer) == 1:
                record.doubtful_answer = answer
            named.append(choice)
        row[column] = named if is_list else _as_one_text(named[0])
