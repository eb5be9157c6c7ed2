"""Base classes for the metrics."""

from collections.abc import Sequence
from typing import Any

import evaluate
from datasets import Features, List, Value


class LocalMetric(evaluate.Metric):
    """A metric that keeps its inputs in memory, unless it is distributed over several processes."""

    def __init__(self, **kwargs: Any) -> None:
        # On disk, unrelated processes would share one cache file.
        kwargs.setdefault("keep_in_memory", kwargs.get("num_process", 1) == 1)
        super().__init__(**kwargs)


class TextMetric(LocalMetric):
    """Scores one string for each row against one reference, or several. A subclass's docstring is its help text."""

    def _info(self) -> evaluate.MetricInfo:
        features = Features(predictions=Value("string"), references=List(Value("string")))
        return evaluate.MetricInfo(self.__doc__, citation="", inputs_description=self.__doc__, features=features)

    def add(self, *, prediction: str, reference: str | Sequence[str]) -> None:
        """Add one row."""
        self.add_batch(predictions=[prediction], references=[reference])

    def add_batch(self, *, predictions: Sequence[str], references: Sequence[str | Sequence[str]]) -> None:
        """Add rows. A single reference is wrapped in a list, or `evaluate` would split it into characters."""
        for name, column in (("predictions", predictions), ("references", references)):
            if column is None or isinstance(column, str) or len(column) == 0:
                raise ValueError(f"{name} must be a list with one entry for each row, and not empty.")
        check_columns(len(predictions), references=references)
        wrapped = [[texts] if isinstance(texts, str) else texts for texts in references]
        for row, (prediction, texts) in enumerate(zip(predictions, wrapped, strict=True)):
            if not isinstance(prediction, str):
                raise ValueError(f"predictions[{row}] must be a string, got {prediction!r:.40}.")
            is_filled_list = hasattr(texts, "__len__") and len(texts) > 0
            if not (is_filled_list and all(isinstance(text, str) for text in texts)):
                raise ValueError(f"references[{row}] must be a string or a list of strings, got {texts!r:.40}.")
        super().add_batch(predictions=list(predictions), references=wrapped)


def check_columns(rows: int, **columns: Sequence | None) -> None:
    """Refuse any column that is given and does not have this many rows."""
    for name, column in columns.items():
        if column is not None and len(column) != rows:
            raise ValueError(f"Got {rows} predictions but {len(column)} {name}.")
