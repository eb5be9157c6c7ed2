"""Faults in the data that are better found before the first step than during the last."""

import os
import warnings
from collections.abc import Mapping

from datasets import Dataset
from transformers import ProcessorMixin

from ..data import Segment, iterate_rows, training_pairs


def check_examples(table: Dataset, processor: ProcessorMixin) -> None:
    if "video" not in table.column_names:
        raise ValueError("The training data has no 'video' column.")
    for number, row in enumerate(iterate_rows(table), 1):
        try:
            processor.encode_examples(training_pairs(row))
        except (TypeError, ValueError) as error:
            raise ValueError(f"Training example {number}, on {Segment.of(row).name}: {error}") from None


def warn_of_shared_videos(train: Dataset, validation: Dataset | Mapping[str, Dataset] | None) -> None:
    tables = validation.values() if isinstance(validation, Mapping) else [validation] if validation else []
    held_out = {name for table in tables for name in _videos(table)}
    if held_out and (shared := held_out & _videos(train)):
        warnings.warn(
            f"{len(shared):,} of {len(held_out):,} validation videos are also in the training data, so validation scores "
            f"will be too high. One is {min(shared)}.",
            stacklevel=3,
        )


def _videos(table: Dataset) -> set[str]:
    names = {Segment.of(row).name for row in iterate_rows(table.select_columns("video"))}
    return {os.path.realpath(name) if os.path.lexists(name) else name for name in names}
