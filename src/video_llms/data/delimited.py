"""Read CSV and TSV files, and detect their header row, separator and quoting."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import TextIO

from .cells import Cell, header_words
from .columns import column_for
from .errors import TableError

SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 100
MAX_HEADER_CHARACTERS = 200
MAX_CELL_CHARACTERS = 2**31 - 1  # the most that the csv module takes on every system
# A whole cell in quotes, with doubled quotes inside. This proves that the file uses CSV quoting.
ESCAPED_CELL = re.compile(r'"[^"]*(?:""[^"]*)+"')


def read_delimited(file: TextIO, key_column: str) -> Iterator[tuple[str, list[Cell]]]:
    """Each row's number as an editor shows it, and its cells."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    skipped, separator = _find_header(file, key_column)
    quotes_are_text = separator == "\t" and _quotes_are_text(file, skipped)
    reader = csv.reader(
        _lines(file, skipped),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if quotes_are_text else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    line = skipped + 1
    try:
        header = next(reader)
        # Spreadsheets add empty columns on the right. Text in one means that a separator has split a cell.
        width = 1 + max(index for index, name in enumerate(header) if name.strip())
        line += reader.line_num
        for cells in reader:
            if any(cell.strip() for cell in cells[width:]):
                raise csv.Error(f"has more cells than the header's {width}; put quotes around text with {separator!r}")
            if quotes_are_text and any(map(ESCAPED_CELL.fullmatch, cells)):
                raise csv.Error("has a quoted cell, but elsewhere quotes are plain text; write them one way")
            missing = [""] * (width - len(cells))
            yield f"row {line}", list(zip(header, cells + missing, strict=False))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"row {line}: {error}") from None


def _lines(file: TextIO, skipped: int) -> Iterator[str]:
    file.seek(0)
    return islice(file, skipped, None)


def _find_header(file: TextIO, key_column: str) -> tuple[int, str]:
    """The number of lines above the header, and the separator.

    The header is the line, among the first, that names the key column and the most known columns.
    """
    best_header = None
    best_rank = None
    for number, line in enumerate(islice(file, HEADER_SEARCH_LINES)):
        for separator in SEPARATORS:
            cells = [cell.strip(' "\r\n')[:MAX_HEADER_CHARACTERS] for cell in line.split(separator)]
            columns = set(map(column_for, cells))
            if key_column not in columns and header_words(key_column) not in map(header_words, cells):
                continue
            # Ordinary words such as "a" and "time" are no sign of a header.
            known_columns = columns - {None, "bare option", "time"}
            # Ties go to the line with more cells, and then to the earlier line.
            rank = (len(known_columns), len(cells), -number, separator)
            if best_rank is None or rank > best_rank:
                best_rank = rank
                best_header = (number, separator)
    if best_header is None:
        raise TableError(f"there is no header row with a {key_column!r} column")
    return best_header


def _quotes_are_text(file: TextIO, skipped: int) -> bool:
    """Whether the quotes in a TSV file are ordinary characters.

    Spreadsheets quote cells as in CSV, but most scripts just join the cells with tabs.
    """
    header = next(_lines(file, skipped))
    if header.startswith('"'):
        return False

    reader = csv.reader(_lines(file, skipped), delimiter="\t", skipinitialspace=True, strict=True)
    try:
        num_rows = sum(1 for _ in reader)
    except csv.Error:
        return True
    if num_rows == reader.line_num:
        return False
    # With quoting, some cell spans several lines. If every line has all its cells, that was only an unmatched quote.
    return all(line.count("\t") == header.count("\t") for line in _lines(file, skipped) if line.strip())
