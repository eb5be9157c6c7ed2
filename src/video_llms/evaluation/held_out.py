"""Hold clips out of training, and put a trained model's score on them beside two baselines."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import Dataset

from ..data import Segment, Table, group_by_segment, iterate_rows, question_and_references
from .prediction_rows import Prediction
from .runner import predict_rows
from .scoring import score_predictions

MIN_VIDEOS = 10  # fewer are all needed for training
MAX_HELD_OUT_VIDEOS = 50
MAX_CHOICES = 50
METRICS = {"accuracy": "Accuracy", "cider": "CIDEr"}


@dataclass(frozen=True)
class Comparison:
    """
    Attributes:
        metric: One of `METRICS`.
        scores: By the name of what answered.
    """

    metric: str
    clips: int
    scores: dict[str, float]

    @property
    def metric_name(self) -> str:
        return METRICS[self.metric]


def hold_out(table: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset | None]:
    """Rows to train on and rows to hold out, which share no video. Each label is held out in proportion."""
    rows_of: dict[str, list[int]] = defaultdict(list)
    answers_of: dict[str, set[str]] = defaultdict(set)
    for index, row in enumerate(iterate_rows(table)):
        video = Segment.of(row).name
        rows_of[video].append(index)
        answers_of[video].update(question_and_references(row)[1])
    if not share or len(rows_of) < MIN_VIDEOS:
        return table, None

    # A label's only clip stays in training. Where answers are free text, nearly every clip is alone, and any may go.
    kind_of = {video: tuple(sorted(answers)) for video, answers in answers_of.items()}
    sizes = Counter(kind_of.values())
    candidates = [video for video in rows_of if sizes[kind_of[video]] > 1]
    if len(candidates) < len(rows_of) / 2:
        candidates = list(rows_of)
    random.Random(seed).shuffle(candidates)
    candidates.sort(key=kind_of.__getitem__)

    count = min(max(round(share * len(candidates)), 1), MAX_HELD_OUT_VIDEOS)
    places = ((np.arange(count) + 0.5) * len(candidates) / count).astype(int)
    held_out = {index for place in places for index in rows_of[candidates[place]]}
    kept = [index for index in range(len(table)) if index not in held_out]
    return table.select(kept), table.select(sorted(held_out))


class TrainingAnswers:
    """How often the training table gives each answer to each question."""

    def __init__(self, table: Table) -> None:
        self.by_question: dict[str | None, Counter[str]] = defaultdict(Counter)
        self.overall: Counter[str] = Counter()
        for row in iterate_rows(table):
            question, references = question_and_references(row)
            self.by_question[question].update(references)
            self.overall.update(references)

    def most_common(self, question: str | None) -> str:
        counts = self.by_question.get(question) or self.overall
        return max(counts, key=counts.__getitem__, default="")

    def choices(self, question: str | None) -> list[str] | None:
        """The question's answers, if they are a closed set."""
        counts = self.by_question.get(question) or Counter()
        is_closed = question is not None and 1 < len(counts) <= min(MAX_CHOICES, counts.total() / 2)
        return sorted(counts) if is_closed else None


def with_training_choices(table: Dataset, answers: TrainingAnswers) -> Dataset:
    """A model with no training cannot know how the answers are worded, so it picks among them where they are few."""
    choices = []
    for row in iterate_rows(table):
        choices.append(row.get("choices") or answers.choices(question_and_references(row)[0]))
    if "choices" in table.column_names:
        table = table.remove_columns("choices")
    return table.add_column("choices", choices)


def compare(predictions: Sequence[Prediction], answers: TrainingAnswers) -> Comparison | None:
    """The model beside the most common training answer. None if no metric applies, as for a single caption."""
    summary = score_predictions(predictions)
    metric = next((name for name in METRICS if summary.get(name) is not None), None)
    if metric is None:
        return None
    usual = [row | {"prediction": answers.most_common(row["question"])} for row in predictions]
    scores = {"This model": summary[metric], "The most common answer": score_predictions(usual)[metric]}
    return Comparison(metric, len({(row["video"], row["start"], row["end"]) for row in predictions}), scores)


def compare_with_default(
    default: Any, table: Dataset, predictions: Sequence[Prediction], answers: TrainingAnswers, max_clips: int
) -> Comparison | None:
    """As `compare`, on a sample of the clips, and with the pipeline `default` too."""
    groups = group_by_segment(table)
    groups = [groups[index] for index in np.linspace(0, len(groups) - 1, min(max_clips, len(groups)), dtype=int)]
    rows = {index for group in groups for index in group}
    comparison = compare([row for row in predictions if row["row"] in rows], answers)
    if comparison is not None:
        batches = predict_rows(default, with_training_choices(table, answers), groups, instruction=None)
        score = score_predictions(row for batch in batches for row in batch)[comparison.metric]
        comparison.scores["The default model, untrained"] = score
    return comparison
