"""Read one cell of a table: as text, or as a list that was serialised into it."""

import ast
import json
import math
import re
import reprlib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from .errors import TableError

# A cell's header and its value.
Cell = tuple[str, Any]

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# One token of a list or object, as JSON, Python or NumPy prints it.
TOKEN = re.compile(
    rf"""(?P<text>{QUOTED})(?!['"])
    | \s+ | (?:array|np\.\w+)\( | (?:,\s*dtype=[^)]*)?\)  # spaces, and what NumPy wraps a value in
    | (?P<mark>[\[\]{{}},:])
    | (?P<number>[-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?)
    | (?P<boolean>[Tt]rue|[Ff]alse)
    | (?P<empty>None|null|nan|NaN)""",
    re.VERBOSE | re.DOTALL,
)
# Most lists have one kind of quote and no escapes, and are much quicker to split than to parse.
PLAIN_LIST = re.compile(r"""\[(['"])[^'"\\]*\1(?:,?\s+\1[^'"\\]*\1)*\]""")
# `[Music] plays` and `[10, 20]` are answers like any other, so a list of texts must begin and end with a quote.
EMPTY = r"(?:(?:None|null|nan|NaN)[\s,]*)"
LIST_OF_TEXTS = re.compile(
    rf"""\[\s*{EMPTY}*(?:\]|(?:np\.str_\()?['"].*['"]\)?[\s,]*{EMPTY}*\])|\[\s*['"].*\]\s*\]""", re.DOTALL
)
TUPLE_OF_TEXTS = re.compile(r"""\(['"].*\)""", re.DOTALL)
WHOLE_NUMBER = re.compile(r"(?P<digits>\d{1,18}|[1-9]\d{0,2}([\s.,]\d{3}){1,5})([.,]0{1,2})?")


@lru_cache(maxsize=1024)
def header_words(header: str) -> str:
    """A header as lower-case words. `startTime`, `start_time` and `Start time:` all give `start time`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    return re.sub(r"[\W_]+", " ", spaced.casefold()).strip()


def cell_text(value: Any, header: str) -> str | None:
    """A cell's text without the spaces around it, or None if it is empty."""
    if isinstance(value, str):
        if not value.isascii():
            _check_unicode(value, header)
        return value.strip() or None
    value = _without_arrays(value)
    if isinstance(value, list | Mapping | bytes):
        raise TableError(f"the {header!r} cell must be text, got {reprlib.repr(value)}")
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    return str(value).lower()


def whole_number(text: str, header: str) -> int:
    """Parse an integer, which pandas or a spreadsheet may have written as `7.0` or `1,000`."""
    number = WHOLE_NUMBER.fullmatch(text)
    if number is None:
        raise TableError(f"the {header!r} cell must be a whole number, got {text!r:.40}")
    return int(re.sub(r"\D", "", number["digits"]))


def is_written_list(value: Any) -> bool:
    """Whether this is a list of texts written into one cell, such as `["a", "b"]`."""
    return isinstance(value, str) and "[" in value and LIST_OF_TEXTS.fullmatch(value.strip()) is not None


def cell_list(value: Any, header: str) -> list | None:
    """The list of texts that a cell holds, or None if it holds one value."""
    if isinstance(value, str):
        return parse_literal(value, header) if is_written_list(value) else None
    value = _without_arrays(value)
    return value if isinstance(value, list) else None


def cell_structure(value: Any, header: str) -> Any:
    """The list or object in a cell of a column that is meant to hold one. Other values come back as they are."""
    if isinstance(value, str):
        text = value.strip()
        is_list_or_object = text[:1] + text[-1:] in ("[]", "{}")
        if is_list_or_object or TUPLE_OF_TEXTS.fullmatch(text):
            return parse_literal(text, header)
    return _without_arrays(value)


def parse_literal(text: str, header: str) -> Any:
    """Read a list or an object as JSON, Python or NumPy writes it. Numbers are kept as text."""
    if PLAIN_LIST.fullmatch(text):
        quote = text[1]
        return text.split(quote)[1::2]  # every other piece lies between a pair of quotes
    try:
        return json.loads(_as_json(text))
    except SyntaxError, ValueError, RecursionError:
        raise TableError(
            f'the {header!r} cell is not a whole list: {reprlib.repr(text)}. Write it as JSON, such as ["a", "b"]'
        ) from None


def _as_json(text: str) -> str:
    """Rewrite a literal as JSON, with missing commas added and trailing ones removed.

    `ast.literal_eval` cannot be used: NumPy prints `['a' 'b']` without commas, which it would read as `['ab']`.
    """
    pieces: list[str] = []
    for piece in _json_pieces(text):
        previous = pieces[-1] if pieces else "["
        if piece in ("]", "}"):
            if previous == ",":
                pieces.pop()
        elif piece not in (",", ":") and previous not in ("[", "{", ",", ":"):
            pieces.append(",")
        pieces.append(piece)
    return "".join(pieces)


def _json_pieces(text: str) -> Iterator[str]:
    if text.startswith("("):
        text = f"[{text[1:-1]}]"
    position = 0
    while position < len(text):
        token = TOKEN.match(text, position)
        if token is None:
            raise ValueError(f"unexpected character at {position}")
        position = token.end()

        if token["text"]:
            yield _json_string(token["text"])
        elif token["number"]:
            yield json.dumps(token["number"])
        elif token["boolean"]:
            yield token["boolean"].lower()
        elif token["empty"]:
            yield "null"
        elif token["mark"]:
            yield token["mark"]


def _json_string(quoted: str) -> str:
    if "\\" not in quoted:
        return json.dumps(quoted[1:-1])
    # JSON has the escape `\/`, which Python lacks. Python has `\x41`, which JSON lacks.
    with suppress(ValueError):
        return json.dumps(json.loads(quoted))
    with warnings.catch_warnings(action="error"):  # Python only warns of an unknown escape, but we refuse it
        return json.dumps(ast.literal_eval(quoted))


def _without_arrays(value: Any) -> Any:
    """Convert the tuples, NumPy arrays and NumPy scalars of rows in memory to plain Python values."""
    if isinstance(value, tuple):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _check_unicode(text: str, header: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise TableError(f"the {header!r} cell has a broken character, {text[error.start]!a}") from None
