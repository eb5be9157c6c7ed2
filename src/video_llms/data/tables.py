"""`load_table`: a user's file, folder or Hub data set, checked row by row before any model loads."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from datasets import ClassLabel, Dataset, Features, IterableDataset, Value, load_dataset
from huggingface_hub import cached_assets_path

from ..files import written_whole
from ..media.sources import is_url
from .columns import HEADERS, MULTIPLE, TableError, check_row, clean_row
from .folders import read_folder
from .records import SUFFIXES, Record, read_records
from .rows import iterate_rows

MAX_ROWS = 20_000_000
MAX_PROBLEMS = 5
CHUNK_ROWS = 10_000
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def load_table(
    source: str | os.PathLike | Dataset, split: str | None = None, *, needs_target: bool = True, streaming: bool = False
) -> Any:
    """Read videos with their questions and answers, captions or labels.

    Args:
        source: A CSV, TSV, JSON, JSON Lines or Parquet file, a `videofolder`, the id of a Hub data set, or a `Dataset`.
        split: Which split of a folder or Hub data set, if it has several.
        needs_target: If false, rows may lack an answer, caption or label, as when they are yet to be predicted.
        streaming: Give an `IterableDataset`, whose rows are read and checked only as they are used.

    Returns:
        The columns `video`, `question`, `answer`, `caption`, `label`, `transcript`, `choices`, `start`, `end`, `type`
        and `id`, where the source has them. Paths are made absolute. If any row has several answers or captions, all
        hold lists.

    Raises:
        TableError: A column is missing, a cell is empty or a video does not exist. The message gives the rows.
    """
    read = partial(_read_rows, source, split, needs_target, streaming)
    if streaming:
        next(read(), None)  # a wrong name or header fails now
        return IterableDataset.from_generator(read)
    return build_table(read(), "<dataset>" if isinstance(source, Dataset) else str(source))


def _read_rows(source: Any, split: str | None, needs_target: bool, streaming: bool) -> Iterator[dict[str, Any]]:
    if isinstance(source, Dataset):
        parts: Iterable[tuple[Path | str, Iterator[Record]]] = [(Path("<dataset>"), _dataset_records(source))]
    elif (path := Path(source).expanduser()).is_dir():
        parts = read_folder(path, split)
    elif path.exists():
        if split:
            raise TableError(f"{path}: is one file, and has no split {split!r}.")
        parts = [(path, read_records(path))]
    elif isinstance(source, str) and HUB_ID.fullmatch(source) and path.suffix.lower() not in SUFFIXES:
        parts = [(source, _dataset_records(_load_from_hub(source, split, streaming)))]
    else:
        raise TableError(f"{path}: no such file or folder.")
    return (row for origin, records in parts for row in _checked_rows(origin, records, needs_target, streaming))


def folder_questions(
    folder: str | os.PathLike, questions: Iterable[str], choices: Mapping[str, list[str]] | None = None
) -> Dataset:
    """A table that asks the same questions of every video under a folder. `choices` has those of closed questions."""
    asked = [{"question": question, "choices": (choices or {}).get(question)} for question in questions]
    ((_, records),) = read_folder(Path(folder), None, use_metadata=False)
    return build_table((dict(cells) | question for _, cells in records for question in asked), str(folder))


def build_table(rows: Iterable[dict[str, Any]], name: str) -> Dataset:
    """Move rows into Arrow a chunk at a time, so that they never all exist as Python objects."""
    chunks: list[pa.Table] = []
    listed, remaining = {"choices"}, iter(rows)
    while chunk := list(islice(remaining, CHUNK_ROWS)):
        if len(chunks) * CHUNK_ROWS >= MAX_ROWS:
            raise TableError(f"{name}: has over {MAX_ROWS:,} rows. Split it.")
        columns: dict[str, Any] = {column: [row.get(column) for row in chunk] for column in set().union(*chunk)}
        for column in columns.keys() & MULTIPLE:
            if any(isinstance(value, list) for value in columns[column]):
                listed.add(column)
            columns[column] = [[value] if isinstance(value, str) else value for value in columns[column]]
        chunks.append(pa.table(columns))
    if not chunks:
        raise TableError(f"{name}: has no rows.")

    whole = pa.concat_tables(chunks, promote_options="permissive")
    columns = {column: whole[column] for column in HEADERS if column in whole.column_names}
    columns = {column: values for column, values in columns.items() if values.null_count < len(values)}
    columns |= {column: pc.list_element(columns[column], 0) for column in (columns.keys() & MULTIPLE) - listed}
    # Without a fingerprint, datasets would pickle the whole table to make one.
    return Dataset(pa.table(columns), fingerprint=uuid.uuid4().hex)


def _checked_rows(
    origin: Path | str, records: Iterator[Record], needs_target: bool, streaming: bool
) -> Iterator[dict[str, Any]]:
    problems: dict[str, str] = {}
    base = origin.absolute().parent if isinstance(origin, Path) else origin
    locate = lru_cache(maxsize=4096)(lambda video: _locate(video, base))
    for where, cells in records:
        try:
            row = clean_row(cells)
            if not any(row.values()) and (row or not cells):
                continue
            check_row(row, needs_target)
            video = row["video"]
            if not (streaming and isinstance(video, dict)):  # a stream's own videos would fill the disk
                if isinstance(video, dict):
                    video = _extract(video["bytes"]) if video.get("bytes") else video["path"]
                row["video"] = locate(video)
        except TableError as error:
            # A missing column or video is reported once, not for each of its rows.
            problems.setdefault(str(error) + (where if "cell" in str(error) else ""), f"{where}: {error}")
            if streaming or len(problems) == MAX_PROBLEMS:
                break
        else:
            yield row
    if problems:
        raise TableError(
            f"{origin}: " + "; ".join(problems.values()) + ("; ..." if len(problems) == MAX_PROBLEMS else ".")
        )


def _locate(video: str, base: Path | str) -> str:
    """`base` is the folder that paths are relative to, or the id of the Hub data set that they are in."""
    if is_url(video) or video.startswith("hf://"):
        return video
    if isinstance(base, str):
        return video if os.path.isabs(video) else f"hf://datasets/{base}/{video}"  # noqa: PTH117
    for spelling in (video, video.replace("\\", "/")):
        # os.path, because pathlib would take most of the time on a million rows.
        if os.path.isfile(path := os.path.join(base, spelling)):  # noqa: PTH113, PTH118
            return path
    raise TableError(f"the video {video!r} does not exist in {base}")


def _extract(video: bytes) -> str:
    """An embedded video as a file in the Hugging Face cache, so that a table never holds its videos in memory."""
    path = cached_assets_path("video-llms", subfolder="videos") / xxhash.xxh3_128_hexdigest(video)
    if not path.exists():
        with written_whole(path) as file:
            file.write_bytes(video)
    return str(path)


def _load_from_hub(name: str, split: str | None, streaming: bool) -> Dataset:
    try:
        loaded = load_dataset(name, split=split, streaming=streaming)
    except (OSError, ValueError) as error:
        raise TableError(f"{name}: no such file or folder, and as a Hub data set: {error}") from None
    if isinstance(loaded, dict):
        if len(loaded) > 1:
            raise TableError(f"{name}: name one of its splits ({', '.join(map(str, loaded))}).")
        ((split, loaded),) = loaded.items()
    if loaded.info.builder_name != "csv":
        return loaded
    # Now that the columns are known, read them again as text: pandas has turned 007 into 7, and None into nothing.
    as_text = Features(dict.fromkeys(loaded.column_names or next(iter(loaded)), Value("string")))
    return load_dataset(name, split=str(split), features=as_text, keep_default_na=False, streaming=streaming)


def _dataset_records(dataset: Dataset) -> Iterator[Record]:
    classes = {
        column: feature for column, feature in (dataset.features or {}).items() if isinstance(feature, ClassLabel)
    }
    for number, row in enumerate(iterate_rows(dataset), 1):
        for column, feature in classes.items():
            row[column] = None if row[column] in (None, -1) else feature.int2str(row[column])
        yield f"row {number}", list(row.items())
