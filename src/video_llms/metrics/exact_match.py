"""Normalise short answers, for exact match."""

import re
import unicodedata
from functools import lru_cache

ARTICLES = {"a", "an", "the"}
NUMBERS = {
    word: str(number) for number, word in enumerate("zero one two three four five six seven eight nine ten".split())
}
# Per cent, per mille and per ten thousand. Unicode classes these as punctuation, but they change a number's meaning.
UNITS = "%\u2030\u2031"
MARKDOWN_CODE = "`"

SUPERSCRIPT = re.compile("(?<=\\d)[\u207b\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+")
BEFORE_FRACTION = re.compile("(?<=\\d)(?=[\u00bc-\u00be\u2150-\u215e])")
# Apostrophes are removed. The minus sign and the fraction slash become their ASCII forms.
RESPELLINGS = str.maketrans({"'": None, "\u2019": None, "\u2212": "-", "\u2044": "/"})
# 1,000,000, or as India writes it, 10,00,000.
GROUPED_DIGITS = re.compile(r"(?<![\d,.])[1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3})(?!,?\d)")
BARE_DECIMAL_POINT = re.compile(r"(?<![\w.])\.(?=\d)")
TOKEN = re.compile(
    r"""(?:(?<!\w)-)?\d+(?:[.:/]\d+)*  # a number, with its sign: -1.5, 1/2 or 10:30
    | \b[a-z]{1,2}(?:\#|-(?=\W*$))     # C#, or a grade such as B-
    | [^\W\d_]+
    | \S""",
    re.VERBOSE,
)
TURKISH_SMALL_LETTERS = str.maketrans("I\u0130", "\u0131i")


def is_same_answer(one: str, other: str) -> bool:
    """Case, articles, punctuation and the way that a number is written make no difference. Symbols do."""
    return not _readings(one).isdisjoint(_readings(other))


@lru_cache(maxsize=2**16)
def answer_words(text: str) -> tuple[str, ...]:
    """The words, numbers and symbols that count in an answer."""
    words = [NUMBERS.get(token, token) for token in TOKEN.findall(_plain_spelling(text)) if _has_meaning(token)]
    # The last word is never an article, so the A of "vitamin A" is kept.
    kept = [word for word in words[:-1] if word not in ARTICLES] + words[-1:]
    return tuple(kept) or (text.strip(),)  # an answer may be nothing but "?"


def _readings(text: str) -> set[tuple[str, ...]]:
    """The answer's words under both the usual and the Turkish lower-casing of I, since its language is unknown."""
    return {answer_words(text), answer_words(text.translate(TURKISH_SMALL_LETTERS))}


def _plain_spelling(text: str) -> str:
    # NFKC alone would turn ten squared into 102, and one and a half into 11/2.
    text = SUPERSCRIPT.sub(r"^\g<0>", text)
    text = BEFORE_FRACTION.sub(" ", text)
    text = unicodedata.normalize("NFKC", text)
    text = text.replace("\u0130", "i").casefold()  # casefold would leave the dot of the Turkish capital as a mark
    text = text.translate(RESPELLINGS)
    if not text.isascii():
        text = "".join(map(_plain_character, text))
    text = GROUPED_DIGITS.sub(lambda number: number[0].replace(",", ""), text)
    return BARE_DECIMAL_POINT.sub("0.", text)


def _plain_character(character: str) -> str:
    """Convert any script's digit to ASCII, and remove an invisible character."""
    if character.isdecimal():
        return str(int(character))
    is_invisible = unicodedata.category(character) == "Cf" or character == "\N{VARIATION SELECTOR-16}"
    return "" if is_invisible else character


def _has_meaning(token: str) -> bool:
    if len(token) > 1 or token in UNITS:
        return True
    return token != MARKDOWN_CODE and not unicodedata.category(token).startswith("P")
