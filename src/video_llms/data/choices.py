"""A multiple-choice question's options, and which of them an answer names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any

from .cells import Cell, cell_structure, cell_text, header_words
from .errors import TableError
lazy from ..metrics.exact_match import is_same_answer  # the metrics take a second to import

# The letter or number that ends a header such as `option_b`, `choice 2` or `B`.
OPTION_MARK = re.compile(r"(?:(?:^| |^(?:option|choice)(?!s))(?P<letter>[a-z])|(?P<number>\d{1,4}))$")
# An option's letter, perhaps with its text: `B`, `(b)`, `option B` or `B. street`.
LETTERED = re.compile(
    r"(?:(?:option|choice|answer):? )?[(\[]?(?P<letter>[a-z])(?:[.):\]]+(?:\s+(?P<text>.+))?)?",
    re.DOTALL | re.IGNORECASE,
)
# These may separate the options within one cell. A comma does not, because options contain commas.
SEPARATORS = ("|", "\n", ";")


@dataclass(frozen=True)
class Choices:
    """A question's options, by index: A is at 0. An empty option leaves a gap, so that later letters stay right."""

    by_index: dict[int, str]

    @property
    def texts(self) -> list[str]:
        return list(dict.fromkeys(self.by_index[index] for index in sorted(self.by_index)))

    def named_by(self, answer: str, column: str) -> str:
        """The option that an answer names, by its words or its letter. If it could be either, it is read as words."""
        if answer in self.by_index.values():
            return answer

        lettered = LETTERED.fullmatch(answer)
        by_letter = self.at_letter(answer)
        if lettered and lettered["text"]:
            # Both halves of `B. street` must name the same option.
            by_words = self._worded_like(lettered["text"])
            matches = [by_letter] if by_letter and by_letter in by_words else []
            if not by_words:
                matches = self._worded_like(answer)
        else:
            matches = self._worded_like(answer)
            if not matches and by_letter:
                matches = [by_letter]
        if len(matches) == 1:
            return matches[0]

        cause = "could be several" if matches else "is none"
        advice = ""
        if answer.isdecimal():
            advice = "; a number could count from 0 or from 1, so write a letter or the words"
        raise TableError(f"the {column!r} cell, {answer!r:.60}, {cause} of the choices ({self._listed():.200}){advice}")

    def at_letter(self, answer: str) -> str | None:
        """The option that an answer names if it is read as a letter."""
        lettered = LETTERED.fullmatch(answer)
        return self.by_index.get(_letter_index(lettered["letter"])) if lettered else None

    def _worded_like(self, answer: str) -> list[str]:
        """The options that scoring counts as equal to the answer."""
        same_but_for_case = [text for text in self.texts if text.casefold() == answer.casefold()]
        if same_but_for_case:
            return same_but_for_case
        if len(answer) == 1 and answer.isalpha():
            return []  # a bare letter, the usual case, which needs no slower comparison
        return [text for text in self.texts if is_same_answer(text, answer)]

    def _listed(self) -> str:
        return ", ".join(map(repr, self.texts))


def read_choices(cells: Sequence[Cell]) -> Choices | None:
    """Read the options from one cell that holds them all, or from one cell each. None if all are empty."""
    if len(cells) == 1:
        header, value = cells[0]
        if not OPTION_MARK.search(header_words(header)):
            cells = _unpack(header, value)

    by_index: dict[int, str] = {}
    indices = _option_indices([header for header, _ in cells])
    for index, (header, value) in zip(indices, cells, strict=True):
        if text := cell_text(value, header):
            by_index[index] = text
    return Choices(_without_letters(by_index)) if by_index else None


def _unpack(header: str, value: Any) -> list[Cell]:
    """Split a cell that holds all the options into one cell for each."""
    options = cell_structure(value, header)
    if isinstance(options, Mapping):
        return [(f"{header} {key}", option) for key, option in options.items()]
    if isinstance(options, list):
        return [(header, option) for option in options]

    text = cell_text(options, header)
    if text is None:
        return []
    for separator in SEPARATORS:
        if separator in text and not text.startswith(("[[", '["', "['")):
            return [(header, option) for option in text.split(separator)]
    raise TableError(f'the {header!r} cell, {text!r:.60}, is not a list of choices; write ["a", "b"] or a|b')


def _option_indices(headers: Sequence[str]) -> list[int]:
    """Each column's index among the options. Letters or numbers in the headers override the order of the columns."""
    marks = []
    for header in headers:
        mark = OPTION_MARK.search(header_words(header))
        if mark is None:
            return list(range(len(headers)))
        marks.append(mark)

    first_number = 0 if any(mark["number"] and int(mark["number"]) == 0 for mark in marks) else 1
    indices = []
    for mark in marks:
        if mark["letter"]:
            indices.append(_letter_index(mark["letter"]))
        else:
            indices.append(int(mark["number"]) - first_number)
    if len(set(indices)) < len(indices):
        raise TableError(f"two of the columns {', '.join(map(repr, headers))} are the same option; rename one")
    return indices


def _without_letters(by_index: dict[int, str]) -> dict[int, str]:
    """`A. kitchen` and `B. street` become `kitchen` and `street`. Models see only the words."""
    texts = {}
    for option in by_index.values():
        lettered = LETTERED.fullmatch(option)
        if not (lettered and lettered["text"]):
            return by_index
        texts[_letter_index(lettered["letter"])] = lettered["text"]
    # Initials, as in `J. Smith`, are not option letters. Those start at A, though one or two may be missing.
    is_lettered = len(texts) == len(by_index) > 1 and max(texts) <= max(by_index) + 2
    return texts if is_lettered else by_index


def _letter_index(letter: str) -> int:
    return ascii_lowercase.find(letter.lower())
