"""Read a file's records. Cells are kept as text, and `columns` decides what they mean."""

import io
import json
import reprlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from .cells import Cell
from .columns import column_for
from .delimited import read_delimited
from .errors import TableError
from .rows import ROWS_PER_READ

SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet")

# Where the record is, for error messages, and its (header, value) pairs. A header can repeat.
Record = tuple[str, list[Cell]]


def read_records(path: Path, key_column: str = "video", num_bytes: int | None = None) -> Iterator[Record]:
    """Read a CSV, TSV, JSON, JSON Lines or Parquet file.

    Args:
        key_column: A column that every record has. It is used to find the header below any title, and to tell a JSON
            record from an object that wraps a list of records.
        num_bytes: Read only this much of a text file.
    """
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise TableError(f"{path}: cannot read this kind of file. Save it as one of {', '.join(SUFFIXES)}.")
    try:
        if suffix == ".parquet":
            yield from _parquet(path)
            return
        data = path.open("rb") if num_bytes is None else io.BytesIO(path.read_bytes()[:num_bytes])
        with io.TextIOWrapper(data, encoding="utf-8-sig", newline="") as file:
            read = _json if "json" in suffix else read_delimited
            yield from read(file, key_column)
    except UnicodeDecodeError:
        raise TableError(f"{path}: is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in a spreadsheet).") from None
    except (TableError, pa.ArrowException) as error:
        raise TableError(f"{path}: {error}") from None


def _json(file: TextIO, key_column: str) -> Iterator[Record]:
    """JSON Lines if the first line is a whole record, whatever the file's suffix. Otherwise one JSON document."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_constant)
    first_line = next((line.strip() for line in file if line.strip()), "")
    file.seek(0)
    is_lines = first_line.startswith("{") and first_line.endswith("}")
    documents = file if is_lines else [file.read()]
    for number, text in enumerate(documents, 1):
        if not text.strip():
            continue
        try:
            records = _unwrap(decoder.decode(text), key_column)
        except json.JSONDecodeError as error:
            line_number = number if is_lines else error.lineno
            raise TableError(f"line {line_number}: is not valid JSON ({error.msg})") from None
        except RecursionError:
            raise TableError(f"line {number}: the JSON is nested too deeply") from None
        for index, record in enumerate(records, 1):
            where = f"row {number if len(records) == 1 else index}"
            if not isinstance(record, Mapping):
                raise TableError(f"{where}: expected an object with named fields, got {reprlib.repr(record)}")
            yield where, list(record.items())


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name  # pandas writes NaN for an empty cell


def _unwrap(document: Any, key_column: str) -> list:
    """A list of records, or one record, or an object that holds such a list, as in `{"data": [...]}`."""
    if isinstance(document, list):
        return document
    if isinstance(document, Mapping) and not _is_record(document, key_column):
        lists = list(filter(_is_list_of_objects, document.values()))
        if len(lists) == 1:
            return lists[0]
    return [document]


def _is_record(document: Mapping, key_column: str) -> bool:
    for key, value in document.items():
        column = column_for(key)
        # `{"videos": [{...}, {...}]}` holds records, and `{"videos": ["a.mp4"]}` is one.
        if column == "conversation" or (column == key_column and not _is_list_of_objects(value)):
            return True
    return False


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _parquet(path: Path) -> Iterator[Record]:
    rows = (row for batch in pq.ParquetFile(path).iter_batches(ROWS_PER_READ) for row in batch.to_pylist())
    for number, row in enumerate(rows, 1):
        yield f"row {number}", list(row.items())
