"""Exact-match accuracy for question answering."""

import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .base import TextMetric, check_columns

ARTICLES = {"a", "an", "the"}
NUMBERS = {
    word: str(number) for number, word in enumerate("zero one two three four five six seven eight nine ten".split())
}
# A number keeps its sign and decimal point, and a word its accents. Other punctuation separates words.
WORD = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)?(?!\w)|[^\s!-*,-/:-@\[-`{-~\u2010-\u2027\u3001\u3002]+")
LETTERED = re.compile(r"\(?([A-Za-z])(?:[.):]+(?:\s.*)?)?", re.DOTALL)
RESAMPLES = 2000


class VideoQA(TextMetric):
    """The share of predictions that equal a reference, ignoring case, punctuation, articles, and "two" against "2".

    Args:
        predictions: One string for each question.
        references: A string or a list of strings for each question. Matching any one counts.
        videos: Each question's video. The interval resamples these, as questions on one video are not independent.
        types: Each question's type, for `accuracy_by_type`.
        choices: Each question's options, or None. A letter such as "B" or "(b) street" then stands for its option.
        soft: iVQA's accuracy, `min(matching references / 2, 1)`.

    Returns:
        `accuracy` from 0 to 1, its 95% bootstrap interval `accuracy_low` and `accuracy_high`, and `accuracy_by_type`.
    """

    def _compute(
        self,
        predictions: list[str],
        references: list[list[str]],
        videos: Sequence[Hashable] | None = None,
        types: Sequence[str | None] | None = None,
        choices: Sequence[Sequence[str] | None] | None = None,
        soft: bool = False,
    ) -> dict[str, Any]:
        rows = len(predictions)
        check_columns(rows, videos=videos, types=types, choices=choices)
        scores = np.empty(rows)
        for row, options in enumerate([None] * rows if choices is None else choices):
            answer = _meaning(predictions[row], options)
            matches = sum(answer == _meaning(reference, options) for reference in references[row])
            scores[row] = min(matches / (2 if soft else 1), 1)

        low, high = _interval(scores, range(rows) if videos is None else videos)
        result: dict[str, Any] = {"accuracy": float(scores.mean()), "accuracy_low": low, "accuracy_high": high}
        by_type = defaultdict(list)
        for kind, score in zip(() if types is None else types, scores, strict=False):
            if kind is not None:
                by_type[kind].append(score)
        if by_type:
            result["accuracy_by_type"] = {kind: float(np.mean(by_type[kind])) for kind in sorted(by_type)}
        return result


def normalise(text: str) -> str:
    text = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", text).casefold())
    words = [NUMBERS.get(word, word) for word in WORD.findall(text)]
    # An answer may be nothing but an article ("A") or a sign ("?").
    return " ".join([word for word in words if word not in ARTICLES] or words) or text.strip()


def _meaning(text: str, options: Sequence[str] | None) -> str:
    answer = normalise(text)
    if options and answer not in map(normalise, options) and (lettered := LETTERED.fullmatch(text.strip())):
        index = string.ascii_lowercase.index(lettered[1].lower())
        return normalise(options[index]) if index < len(options) else answer
    return answer


def _interval(scores: np.ndarray, videos: Sequence[Hashable]) -> tuple[float, float]:
    numbers: dict[Hashable, int] = {}
    video_of = [numbers.setdefault(video, len(numbers)) for video in videos]
    # Videos with equal totals are interchangeable, so drawing how many of each kind costs the same for any number.
    kinds, counts = np.unique([np.bincount(video_of, scores), np.bincount(video_of)], axis=1, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(numbers), counts / len(numbers), RESAMPLES)
    low, high = np.quantile((draws @ kinds[0]) / (draws @ kinds[1]), [0.025, 0.975])
    return float(low), float(high)
