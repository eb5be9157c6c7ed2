"""Which option of a multiple-choice question a reply names. Options are given by index: A is 0."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from .exact_match import answer_words, is_same_answer

LETTERS = ascii_uppercase
EMPHASIS = re.compile(r"[*`]|(?<!\w)_+|_+(?!\w)")
# `B`, `(b)`, `B. street`, or a letter on a line of its own.
OPENING_LETTER = re.compile(r"""["'(\[]*([A-Za-z])(?:["'.:)\]]+(?:\s|$)|[ \t]*(?:\n|$))""")
# Words that lead up to the choice, such as "The answer is" or "Best option:".
ANNOUNCEMENT = re.compile(
    r"\b(?:answer|(?:best|correct|right) (?:option|choice))(?:\s+(?:is|would be)\b\s*:?|\s*:)\s*(?:option\s+)?",
    re.IGNORECASE,
)
# A capital letter that stands alone, and does not follow "not".
LONE_CAPITAL = re.compile(
    r"""(?<![A-Za-z0-9]) (?<!\w[-.'\u2019]) (?<!not\ ) (?<!not\ \()
    (?! [AI]\ (?!(?:and|as|because|is|or|since|which)\b) [a-z] )  # "A man" and "I think" name no option
    [A-Z]
    (?! [A-Za-z0-9] | [-.'\u2019]\w )""",
    re.VERBOSE,
)
# "A or B", which names no one option.
ALTERNATIVE = re.compile(r"\S+ (?:or|and) \(?[A-Z]\b")


def chosen_option(reply: str, options: Sequence[str], lettered: bool = False) -> int | None:
    """The option that a reply names by its letter or its words. None if it names none, or several.

    Args:
        lettered: The prompt listed the options by letter. A reply such as "A" is then a letter even if it is also an
            option's words, and an option's words count inside a longer sentence too.
    """
    # The readings are tried from the most certain to the least.
    plain = EMPHASIS.sub("", reply).strip()
    if not lettered and (index := _worded_like(reply, options)) is not None:
        return index
    if (index := _opening_letter(plain, options)) is not None:
        return index
    if lettered and (index := _worded_like(reply, options)) is not None:
        return index

    # A model that reasons step by step ends with its conclusion, so the last announcement comes first.
    for announcement in reversed(list(ANNOUNCEMENT.finditer(plain))):
        index = _announced(plain[announcement.end() :], options)
        if index is not None:
            return index
    return _only_one_mentioned(plain, options, lettered)


def _only_one_mentioned(text: str, options: Sequence[str], lettered: bool) -> int | None:
    """The option that is mentioned anywhere in the text, if no other is."""
    quoted = [index for index, option in enumerate(options) if _quotes(text, option)]
    # A capital inside an option's own words, as in "vitamin C", is not a letter.
    for index in quoted:
        if " " in options[index]:
            text = text.replace(options[index].rstrip("."), "")
    mentioned = {_letter_index(letter, options) for letter in LONE_CAPITAL.findall(text)} - {None}
    if not mentioned and lettered:
        mentioned = set(quoted)
    return mentioned.pop() if len(mentioned) == 1 else None


def _announced(rest: str, options: Sequence[str]) -> int | None:
    """`rest` follows words such as "The answer is"."""
    for index in (_opening_letter(rest, options), _worded_like(rest, options)):
        if index is not None:
            return index
    letter = LONE_CAPITAL.match(rest)
    if letter is None or ALTERNATIVE.match(rest):
        return None
    return _letter_index(letter[0], options)


def _opening_letter(text: str, options: Sequence[str]) -> int | None:
    letter = OPENING_LETTER.match(text)
    if letter is None or ALTERNATIVE.match(text):
        return None
    return _letter_index(letter[1].upper(), options)


def _worded_like(text: str, options: Sequence[str]) -> int | None:
    if text.strip() in options:
        return list(options).index(text.strip())
    return next((index for index, option in enumerate(options) if is_same_answer(text, option)), None)


def _quotes(text: str, option: str) -> bool:
    """Whether the option's words occur in the text, whole and in order."""
    option_words = " ".join(answer_words(option))
    text_words = " ".join(answer_words(text))
    return f" {option_words} " in f" {text_words} "


def _letter_index(letter: str, options: Sequence[str]) -> int | None:
    """None for a letter past the last option."""
    index = LETTERS.index(letter)
    return index if index < len(options) else None
