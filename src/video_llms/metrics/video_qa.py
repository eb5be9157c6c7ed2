"""Exact-match accuracy for question answering."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean
from typing import Any

from .base import TextMetric, check_columns
from .exact_match import is_same_answer
from .intervals import bootstrap_interval
from .options import chosen_option


class VideoQA(TextMetric):
    """The share of predictions that equal a reference, ignoring case, punctuation, articles, and "two" against "2".

    Args:
        predictions: One string for each question.
        references: A string or a list of strings for each question. Matching any one counts.
        videos: Each question's video. The interval resamples these, as questions on one video are not independent.
        types: Each question's type, for `accuracy_by_type`.
        groups: More breakdowns. `{"length": ["short", "long"]}` gives `accuracy_by_length`.
        choices: Each question's options, or None. "B", "(b) street" or "The answer is B." then stands for its option.
        lettered: The prompts listed the choices by letter, and the references are letters.
        soft: iVQA's accuracy, `min(matching references / 2, 1)`.
        per_row: Also give each question's score, under `per_row`.

    Returns:
        `accuracy` from 0 to 1, its 95% bootstrap interval `accuracy_low` and `accuracy_high`, and `accuracy_by_type`.
        With `lettered`, `no_option` counts the predictions that name no one option. They are wrong.
    """

    def _compute(
        self,
        predictions: list[str],
        references: list[list[str]],
        videos: Sequence[Hashable] | None = None,
        types: Sequence[str | None] | None = None,
        groups: Mapping[str, Sequence[str | None]] | None = None,
        choices: Sequence[Sequence[str] | None] | None = None,
        lettered: bool = False,
        soft: bool = False,
        per_row: bool = False,
    ) -> dict[str, Any]:
        num_rows = len(predictions)
        check_columns(num_rows, videos=videos, types=types, choices=choices)
        check_columns(num_rows, **(groups or {}))

        matches_for_full_score = 2 if soft else 1
        scores = []
        no_option = 0
        for row, prediction in enumerate(predictions):
            options = _options_of(choices, row)
            chosen = chosen_option(prediction, options, lettered) if options else None
            no_option += chosen is None
            matches = 0
            for reference in references[row]:
                right = _right_option(reference, options, lettered, row)
                if chosen is None or right is None:
                    matches += is_same_answer(prediction, reference)
                elif lettered:
                    # Two options can have the same words, and only their letters tell them apart.
                    matches += chosen == right
                else:
                    matches += options[chosen] == options[right]
            scores.append(min(matches / matches_for_full_score, 1.0))

        low, high = bootstrap_interval(scores, range(num_rows) if videos is None else videos)
        result: dict[str, Any] = {"accuracy": fmean(scores), "accuracy_low": low, "accuracy_high": high}
        breakdowns = {"type": types, **(groups or {})}
        for name, kinds in breakdowns.items():
            if kinds is not None and (means := mean_by_kind(scores, kinds)):
                result[f"accuracy_by_{name}"] = means
        if lettered:
            result["no_option"] = no_option
        if per_row:
            result["per_row"] = {"accuracy": scores}
        return result


def mean_by_kind(scores: Sequence[float], kinds: Sequence[str | None]) -> dict[str, float]:
    """The mean score of each kind of row, sorted by kind. Rows whose kind is None are left out."""
    scores_by_kind = defaultdict(list)
    for kind, score in zip(kinds, scores, strict=True):
        if kind is not None:
            scores_by_kind[kind].append(score)
    return {kind: fmean(scores_by_kind[kind]) for kind in sorted(scores_by_kind)}


def _options_of(choices: Sequence[Sequence[str] | None] | None, row: int) -> list[str]:
    options = None if choices is None else choices[row]
    return [] if options is None else list(options)


def _right_option(reference: str, options: list[str], lettered: bool, row: int) -> int | None:
    if not options:
        return None
    index = chosen_option(reference, options, lettered)
    if index is None and reference.strip().removesuffix(".0").isdecimal():
        raise ValueError(
            f"references[{row}], {reference!r}, is none of its choices. An option's number could count from 0 or "
            "from 1, so give its letter or its words."
        )
    return index
