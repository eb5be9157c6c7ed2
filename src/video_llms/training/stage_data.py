"""What one stage reads."""

from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from transformers import TrainingArguments

from ..data import Table, is_stream, iterate_rows
from ..models.stages import videos_in_step
from .examples import VideoExamples, VideoReader

SAMPLED_ROWS = 512  # of a stream, in which each row may hold a whole video


@dataclass(frozen=True)
class StageData:
    """Turns tables into a stage's examples.

    Attributes:
        model: The one that is trained, before any sharding, so that its frozen encoder can run by itself.
        reader: For training. Evaluation gets a copy that samples and crops without randomness.
        feature_cache_dir: Where a frozen encoder's output is kept.
        is_cache_kept: Whether the user chose that folder, so that later runs may use it.
    """

    model: Any
    reader: VideoReader
    feature_cache_dir: Path
    is_cache_kept: bool

    def examples(self, table: Table, args: TrainingArguments, train: bool) -> VideoExamples:
        """Finds the videos' speech and caches their features, where the stage needs those."""
        if is_stream(table):
            table = [dict(row) for row in iterate_rows(table)]
        reader = self.reader if train else replace(self.reader, train=False, seed=())
        examples = VideoExamples(table, reader)

        is_reused = self.is_cache_kept or (train and _reads_again(examples, args))
        cache = reader.feature_cache(self.model, self.feature_cache_dir, args, is_reused)
        examples.prepare(cache, show_progress=train and not args.disable_tqdm)
        return examples

    def examples_to_sample(self, table: Table, args: TrainingArguments) -> VideoExamples:
        """The training table's examples, or those of a stream's first rows."""
        return self.examples(stream_sample(table) if is_stream(table) else table, args, train=True)


def stream_sample(stream: Table) -> list[dict[str, Any]]:
    return [dict(row) for row in islice(iterate_rows(stream), SAMPLED_ROWS)]


def _reads_again(examples: VideoExamples, args: TrainingArguments) -> bool:
    """Whether the stage reads more videos than there are."""
    if args.max_steps > 0:
        return args.max_steps * videos_in_step(args) > examples.num_videos
    return args.num_train_epochs * len(examples) > examples.num_videos
