"""Moment retrieval, as Charades-STA scores it (Gao et al., 2017)."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import evaluate
from datasets import Features, List, Value

from .base import LocalMetric, check_columns

THRESHOLDS = (0.3, 0.5, 0.7)

# `{"start", "end"}` or `(start, end)`, in seconds.
type Moment = Mapping[str, Any] | Sequence[float]


class Moments(LocalMetric):
    """Scores each query's first moment by its temporal intersection over union (IoU) with the true one.

    Args:
        predictions: For each query, a moment or a list of them, best first. A moment is `{"start", "end"}` or
            `(start, end)`, in seconds. An empty list scores 0.
        references: The true moment, or a list of moments of which any is right.
        per_row: Also give each query's scores, under `per_row`.

    Returns:
        `mean_iou`, and the share of queries that reach an IoU: `recall_at_0.3`, `recall_at_0.5` and `recall_at_0.7`.
    """

    def _info(self) -> evaluate.MetricInfo:
        moments = List(List(Value("float64")))
        features = Features(predictions=moments, references=moments)
        return evaluate.MetricInfo(self.__doc__, citation="", features=features)

    def add(self, *, prediction: Moment | Sequence[Moment], reference: Moment | Sequence[Moment]) -> None:
        """Add one query."""
        self.add_batch(predictions=[prediction], references=[reference])

    def add_batch(self, *, predictions: Sequence[Any], references: Sequence[Any]) -> None:
        """Add queries."""
        if not len(predictions):
            raise ValueError("predictions must be a list with one entry for each query, and not empty.")
        check_columns(len(predictions), references=references)
        predicted = [_spans(moments, f"predictions[{row}]") for row, moments in enumerate(predictions)]
        truths = [_spans(moments, f"references[{row}]") for row, moments in enumerate(references)]
        if [] in truths:
            raise ValueError(f"references[{truths.index([])}] has no moment.")
        super().add_batch(predictions=predicted, references=truths)

    def _compute(self, predictions: list[list], references: list[list], per_row: bool = False) -> dict[str, Any]:
        ious = []
        for predicted, truths in zip(predictions, references, strict=True):
            ious.append(max(_iou(predicted[0], truth) for truth in truths) if predicted else 0.0)

        scores = {"mean_iou": ious}
        for threshold in THRESHOLDS:
            scores[f"recall_at_{threshold}"] = [float(iou >= threshold) for iou in ious]
        result: dict[str, Any] = {name: fmean(values) for name, values in scores.items()}
        if per_row:
            result["per_row"] = scores
        return result


def _iou(one: Sequence[float], other: Sequence[float]) -> float:
    one_start, one_end = one
    other_start, other_end = other
    intersection = min(one_end, other_end) - max(one_start, other_start)
    if intersection <= 0:
        return 0.0
    union = max(one_end, other_end) - min(one_start, other_start)
    return intersection / union


def _spans(moments: Any, name: str) -> list[list[float]]:
    """One moment or several, as a list of `[start, end]`."""
    try:
        is_one = isinstance(moments, Mapping) or (len(moments) > 0 and not hasattr(moments[0], "__len__"))
        listed = [moments] if is_one else moments
        spans = []
        for moment in listed:
            start, end = (moment["start"], moment["end"]) if isinstance(moment, Mapping) else moment
            spans.append([float(start), float(end)])
    except KeyError, TypeError, ValueError:
        raise ValueError(f"{name} must be moments, each with a start and an end, got {moments!r:.60}.") from None
    for start, end in spans:
        if not -math.inf < start <= end < math.inf:
            raise ValueError(f"{name} has a moment from {start:g} to {end:g} s. It must not end before it starts.")
    return spans
