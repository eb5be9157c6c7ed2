"""Files as records. Every cell stays the text that it is; `columns` decides what it means."""

import csv
import json
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from .columns import TableError, column_for
from .rows import ROWS_PER_READ

SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet")
SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 100

# Where the record is, for error messages, and its (header, value) pairs. A header can repeat.
Record = tuple[str, list[tuple[str, Any]]]


def read_records(path: Path, key_column: str = "video") -> Iterator[Record]:
    """`key_column` tells a header from a title above it, and a record from an object around records."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise TableError(f"{path}: cannot read this kind of file. Save it as one of {', '.join(SUFFIXES)}.")
    try:
        if suffix == ".parquet":
            yield from _parquet(path)
            return
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from _json(file, key_column) if "json" in suffix else _delimited(file, key_column)
    except UnicodeDecodeError:
        raise TableError(f"{path}: is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in a spreadsheet).") from None
    except (TableError, pa.ArrowException) as error:
        raise TableError(f"{path}: {error}") from None


def _delimited(file: TextIO, key_column: str) -> Iterator[Record]:
    skipped, separator = _find_header(file, key_column)
    file.seek(0)
    reader = csv.reader(islice(file, skipped, None), delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        header = next(reader)
        # Spreadsheets add empty columns on the right. Text in them is still a cell that slipped.
        width = 1 + max(index for index, name in enumerate(header) if name.strip())
        line += reader.line_num
        for cells in reader:
            if any(cell.strip() for cell in cells[width:]):
                raise csv.Error(f"has more cells than the header's {width}; put quotes around text with {separator!r}")
            yield f"row {line}", list(zip(header, cells + [""] * (width - len(cells)), strict=False))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"row {line}: {error}") from None


def _find_header(file: TextIO, key_column: str) -> tuple[int, str]:
    """Of the first lines that name the key column, the one that names the most columns that we know."""
    found = []
    for number, line in enumerate(islice(file, HEADER_SEARCH_LINES)):
        for separator in SEPARATORS:
            cells = [cell.strip(' "\r\n') for cell in line.split(separator)]
            known = [column_for(cell) for cell in cells]
            if key_column in known or key_column in cells:
                found.append((len(set(known) - {None}), len(cells), -number, separator))
    if not found:
        raise TableError(f"there is no header row with a {key_column!r} column")
    *_, number, separator = max(found)
    return -number, separator


def _json(file: TextIO, key_column: str) -> Iterator[Record]:
    """JSON Lines if the first line is a whole record, whatever the file's suffix. Otherwise one JSON document."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_constant)
    first = next((line.strip() for line in file if line.strip()), "")
    file.seek(0)
    is_lines = first.startswith("{") and first.endswith("}")
    for number, text in enumerate(file, 1) if is_lines else [(1, file.read())]:
        if not text.strip():
            continue
        try:
            records = _unwrap(decoder.decode(text), key_column)
        except json.JSONDecodeError as error:
            raise TableError(f"line {number if is_lines else error.lineno}: is not valid JSON ({error.msg})") from None
        for index, record in enumerate(records, 1):
            where = f"row {number if len(records) == 1 else index}"
            if not isinstance(record, Mapping):
                raise TableError(f"{where}: expected an object with named fields, got {record!r:.40}")
            yield where, list(record.items())


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name  # pandas writes NaN for an empty cell


def _unwrap(document: Any, key_column: str) -> list:
    """A list of records, or one record, or an object that holds such a list, as in `{"data": [...]}`."""
    if isinstance(document, Mapping) and key_column not in map(column_for, document):
        lists = [
            value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        if len(lists) == 1:
            return lists[0]
    return document if isinstance(document, list) else [document]


def _parquet(path: Path) -> Iterator[Record]:
    rows = (row for batch in pq.ParquetFile(path).iter_batches(ROWS_PER_READ) for row in batch.to_pylist())
    for number, row in enumerate(rows, 1):
        yield f"row {number}", list(row.items())
