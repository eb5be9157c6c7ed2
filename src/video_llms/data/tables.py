"""`load_table`: a user's file, folder or Hub data set, checked row by row before any model loads."""

import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from datasets import (
    Dataset,
    DownloadManager,
    Features,
    IterableDataset,
    List,
    Value,
    load_dataset,
    load_dataset_builder,
)

from .cells import Cell, cell_text
from .columns import COLUMNS, LIST_COLUMNS, LetterCheck, Row, check_row, clean_record, column_for
from .errors import TableError
from .folders import find_videos, is_metadata, read_files, read_folder
from .locating import VideoLocator
from .records import SUFFIXES, Record, read_records
from .rows import iterate_stored_rows

MAX_ROWS = 20_000_000
MAX_PROBLEMS = 5
CHUNK_ROWS = 10_000
IN_MEMORY = "<dataset>"
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")

# A file that holds records, or the Hub folder that they are in, and those records.
type Part = tuple[Path | str, Iterator[Record]]


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `load_table` that apply to each row."""

    needs_target: bool
    streaming: bool
    split_turns: bool


def load_table(
    source: str | os.PathLike | Dataset | list[dict[str, Any]],
    split: str | None = None,
    *,
    needs_target: bool = True,
    streaming: bool = False,
    split_turns: bool = False,
) -> Any:
    """Read videos with their questions and answers, captions or labels.

    Args:
        source: A CSV, TSV, JSON, JSON Lines or Parquet file, a `videofolder`, the id of a Hub data set, a `Dataset`
            or a list of dicts.
        split: Which split of a folder or Hub data set, if it has several.
        needs_target: If false, rows may lack an answer, caption or label, as when they are yet to be predicted.
        streaming: Give an `IterableDataset`, whose rows are read and checked only as they are used.
        split_turns: Make a row of each question in a conversation, without the turns before it. By default, a
            conversation with several questions is refused.

    Returns:
        The columns `video`, `question`, `answer`, `caption`, `label`, `transcript`, `choices`, `start`, `end`, `type`
        and `id`, where the source has them. Paths are made absolute. If any row has several answers or captions, all
        hold lists. An answer that was the letter of a choice is that choice's words.

    Raises:
        TableError: A column is missing, a cell is empty or ambiguous, or a video does not exist.
    """
    options = ReadOptions(needs_target, streaming, split_turns)
    read = partial(_read_rows, source, split, options)
    if streaming:
        next(read(), None)  # a wrong name or header fails now
        return IterableDataset.from_generator(read)
    return build_table(read(), IN_MEMORY if isinstance(source, Dataset | list) else str(source))


def folder_questions(
    folder: str | os.PathLike, questions: Iterable[str], choices: Mapping[str, list[str]] | None = None
) -> Dataset:
    """A table that asks the same questions of every video under a folder. `choices` is keyed by question."""
    choices = choices or {}
    asked = [{"question": question, "choices": choices.get(question)} for question in questions]
    videos = [cell_text(str(path.absolute()), str(path)) for path in find_videos(folder)]
    rows = ({"video": video} | question for video in videos for question in asked)
    return build_table(rows, str(folder))


def build_table(rows: Iterable[Row], name: str, extra_columns: Sequence[str] = ()) -> Dataset:
    """Move rows into Arrow a chunk at a time, so that they never all exist as Python objects."""
    chunks: list[pa.Table] = []
    columns_with_lists = {"choices"}
    for chunk in batched(rows, CHUNK_ROWS, strict=False):
        if len(chunks) * CHUNK_ROWS >= MAX_ROWS:
            raise TableError(f"{name}: has over {MAX_ROWS:,} rows. Split it.")
        column_names = set().union(*chunk)
        cells = {column: [row.get(column) for row in chunk] for column in column_names}
        # Any of these columns may still turn out to need lists, so they hold lists until the last row is read.
        for column in cells.keys() & LIST_COLUMNS:
            if any(isinstance(value, list) for value in cells[column]):
                columns_with_lists.add(column)
            cells[column] = [[value] if isinstance(value, str) else value for value in cells[column]]
        # An Arrow column has one type, so paths and lists of frames are kept apart.
        videos = cells["video"]
        if any(isinstance(video, list) for video in videos):
            cells["frames"] = [video if isinstance(video, list) else None for video in videos]
            cells["video"] = [None if isinstance(video, list) else video for video in videos]
        chunks.append(pa.table(cells))
    if not chunks:
        raise TableError(f"{name}: has no rows.")

    whole = pa.concat_tables(chunks, promote_options="permissive")
    columns = {"video": _video_column(whole)}
    for column in (*COLUMNS, *extra_columns):
        is_empty = column not in whole.column_names or whole[column].null_count == len(whole)
        if column in columns or is_empty:
            continue
        is_single = column in LIST_COLUMNS and column not in columns_with_lists
        columns[column] = pc.list_element(whole[column], 0) if is_single else whole[column]
    # Without a fingerprint, datasets would pickle the whole table to make one.
    return Dataset(pa.table(columns), fingerprint=uuid.uuid4().hex)


def _video_column(table: pa.Table) -> pa.Array | pa.ChunkedArray:
    if "frames" not in table.column_names:
        return table["video"]
    if table["frames"].null_count == 0:
        return table["frames"]
    # datasets decodes a JSON column, so each row gets back its own path or list.
    pairs = zip(table["video"], table["frames"], strict=True)
    return pa.array([json.dumps(path.as_py() or frames.as_py()) for path, frames in pairs], pa.json_())


def _read_rows(source: Any, split: str | None, options: ReadOptions) -> Iterator[Row]:
    parts: Iterable[Part]
    if isinstance(source, Dataset | list):
        parts = [(Path(IN_MEMORY), _dataset_records(source))]
    elif (path := Path(source).expanduser()).is_dir():
        parts = read_folder(path, split, needs_labels=options.needs_target)
    elif path.exists():
        if split:
            raise TableError(f"{path}: is one file, and has no split {split!r}.")
        parts = [(path, read_records(path))]
    elif isinstance(source, str) and HUB_ID.fullmatch(source) and path.suffix.lower() not in SUFFIXES:
        parts = _read_from_hub(source, split, options)
    else:
        raise TableError(f"{path}: no such file or folder.")
    for origin, records in parts:
        yield from _checked_rows(origin, records, options)


def _checked_rows(origin: Path | str, records: Iterator[Record], options: ReadOptions) -> Iterator[Row]:
    base = origin.absolute().parent if isinstance(origin, Path) else origin
    locator = VideoLocator(base, keep_embedded=options.streaming)
    letters = LetterCheck()
    problems: dict[str, str] = {}
    for where, cells in records:
        try:
            record = clean_record(cells, options.split_turns)
            if _is_blank(record.rows[0], cells):
                continue
            for row in record.rows:
                check_row(row, options.needs_target)
                row["video"] = locator.locate(row)
            letters.add(record, where)
        except TableError as error:
            # A bad cell is reported for each row. A missing column or video is reported only once.
            key = f"{error}{where}" if "cell" in str(error) else str(error)
            problems.setdefault(key, f"{where}: {error}")
            if options.streaming or len(problems) == MAX_PROBLEMS:
                break
        else:
            yield from record.rows
    if problems:
        ending = "; ..." if len(problems) == MAX_PROBLEMS else "."
        raise TableError(f"{origin}: {'; '.join(problems.values())}{ending}")


def _is_blank(row: Row, cells: list[Cell]) -> bool:
    """Whether a record is an empty row. One with text only in unknown columns is not: its headers are wrong."""
    if row.get("video") is not None or any(row.values()):
        return False
    return bool(row) or not any(value for _, value in cells)


def _read_from_hub(name: str, split: str | None, options: ReadOptions) -> Iterable[Part]:
    streaming = options.streaming
    try:
        loaded = load_dataset(name, split=split, streaming=streaming)
    except (OSError, ValueError) as error:
        raise TableError(f"{name}: no such file or folder, and as a Hub data set: {error}") from None
    if isinstance(loaded, dict):
        if len(loaded) > 1:
            raise TableError(f"{name}: name one of its splits ({', '.join(map(str, loaded))}).")
        ((split, loaded),) = loaded.items()

    # datasets guesses types, so `007` has become 7 and `None` an empty cell. Read the files again as text.
    if loaded.info.builder_name == "csv":
        as_text = Features(dict.fromkeys(loaded.column_names or next(iter(loaded)), Value("string")))
        loaded = load_dataset(name, split=str(split), features=as_text, keep_default_na=False, streaming=streaming)
    elif loaded.info.builder_name == "videofolder":
        if parts := _read_hub_folder(name, str(split), options):
            return parts
        if guessed := _columns_with_guessed_types(loaded.features):
            scalars = [column for column in guessed if isinstance(loaded.features[column], Value)]
            as_text = Features(loaded.features | dict.fromkeys(scalars, Value("string")))
            loaded = load_dataset(name, split=str(split), features=as_text, streaming=streaming)
    elif loaded.info.builder_name == "json" and (parts := _read_hub_json(name, str(split), loaded.features)):
        return parts
    return [(name, _dataset_records(loaded))]


def _columns_with_guessed_types(features: Features | None) -> list[str]:
    """The known columns that `datasets` has read as numbers or dates, and whose text may therefore have changed."""
    columns = []
    for column, feature in (features or {}).items():
        item = feature.feature if isinstance(feature, List) else feature
        if column_for(column) and isinstance(item, Value) and item.dtype not in ("string", "large_string", "null"):
            columns.append(column)
    return columns


def _read_hub_json(name: str, split: str, features: Features | None) -> list[Part]:
    """Read a Hub data set's JSON files like local ones. Empty if `datasets` read them correctly, or if only it can."""
    if features is not None and not _columns_with_guessed_types(features):
        return []
    config = load_dataset_builder(name).config
    urls = list(config.data_files.get(split, ()))
    # The data set's card may say how to read its files, as with the names of its classes.
    if not urls or config.features or config.field or not all(url.endswith((".json", ".jsonl")) for url in urls):
        return []
    download = DownloadManager().download

    def records() -> Iterator[Record]:
        for url in urls:  # a stream fetches each file only when it gets there
            yield from read_records(Path(download(url)))

    return [(name, records())]


def _read_hub_folder(name: str, split: str, options: ReadOptions) -> list[Part]:
    """Read a Hub `videofolder` like a local one. Empty if only `datasets` can: for zip files, or a sliced split."""
    urls = list(load_dataset_builder(name).config.data_files.get(split, ()))
    if not urls or any(url.lower().endswith(".zip") for url in urls):
        return []
    download = DownloadManager().download
    if not options.streaming:
        files = list(map(Path, download(urls)))  # already in the cache, laid out as on the Hub
        folder = Path(os.path.commonpath([path.parent for path in files]))
        return list(read_files(folder, files, options.needs_target))

    parts: list[Part] = []
    for url in urls:
        if is_metadata(Path(url)):
            hub_folder = url.removeprefix("hf://datasets/").rpartition("/")[0]
            parts.append((hub_folder, read_records(Path(download(url)))))
    return parts


def _dataset_records(dataset: Dataset | list[dict[str, Any]]) -> Iterator[Record]:
    for number, row in enumerate(iterate_stored_rows(dataset), 1):
        if not isinstance(row, Mapping):
            raise TableError(f"{IN_MEMORY}: row {number}: must be a dict, got a {type(row).__name__}.")
        yield f"row {number}", [(str(header), value) for header, value in row.items()]
