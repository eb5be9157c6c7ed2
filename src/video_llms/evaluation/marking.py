"""Which of a model's answers are right."""

from collections.abc import Iterable
from dataclasses import dataclass

from .prediction_rows import Prediction
from .scoring import score_each_row


@dataclass(frozen=True)
class MarkedAnswer:
    prediction: Prediction
    is_right: bool


def marked_answers(predictions: Iterable[Prediction]) -> list[MarkedAnswer]:
    """By exact match. Captions, and rows with an error or no reference, are left out."""
    answers = [row for row in predictions if row["question"] is not None and row["references"] and not row["error"]]
    if not answers:
        return []
    marks = score_each_row(answers).per_row["accuracy"]
    return [MarkedAnswer(answers[place], mark == 1) for place, mark in marks.items()]
