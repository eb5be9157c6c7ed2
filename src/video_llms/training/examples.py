"""Rows of a table, grouped so that a step reads each video once for all its questions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm
from transformers import ProcessorMixin

from ..data import Segment, Table, group_by_segment, iterate_rows, select_rows, undecoded
from ..data.examples import ExampleMaker, labelled_examples
from ..models.processing import stack_videos
from .feature_cache import FeatureCache

MAX_ROWS_PER_STEP = 64  # a video with more comes up more than once in an epoch, which bounds a step's memory


class VideoExamples(torch.utils.data.Dataset):
    """One item for each video that gives any examples: its pixels or cached features, and those examples."""

    def __init__(
        self, table: Table, processor: ProcessorMixin, train: bool, make_examples: ExampleMaker = labelled_examples
    ) -> None:
        self.table = undecoded(table)
        self.processor = processor
        self.train = train
        self.make_examples = make_examples
        self.feature_files: list[Path] = []
        self.transcripts: dict[int, str | None] = {}
        useful = [bool(make_examples(row)) for row in iterate_rows(self.table)]
        groups = group_by_segment(self.table, MAX_ROWS_PER_STEP)
        self.groups = [rows for rows in groups if any(useful[row] for row in rows)]

    def use_features(self, cache: FeatureCache, show_progress: bool) -> None:
        groups = tqdm(self.groups, "Encoding videos", unit="video", disable=not show_progress)
        self.feature_files = [cache.ensure(Segment.of(self.table[rows[0]])) for rows in groups]

    def find_transcripts(self, show_progress: bool) -> None:
        """For the rows that bring none, as the pipeline will when the model is used."""
        for index, indices in enumerate(tqdm(self.groups, "Finding speech", unit="video", disable=not show_progress)):
            rows = select_rows(self.table, indices)
            if any(row.get("transcript") is None for row in rows):
                segment = Segment.of(rows[0])
                self.transcripts[index] = self.processor.find_transcript(segment.video, **segment.window)

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, index: int) -> dict[str, Any]:
        rows = select_rows(self.table, self.groups[index])
        if self.feature_files:
            video = torch.load(self.feature_files[index], weights_only=True)
        else:
            segment = Segment.of(rows[0])
            video = self.processor.video_processor.process(segment.video, self.train, **segment.window)
        found = {"transcript": self.transcripts.get(index)}
        rows = [row if row.get("transcript") is not None else row | found for row in rows]
        return {"video": video, "examples": [example for row in rows for example in self.make_examples(row)]}


class VideoCollator:
    """Batches items as one row of pixels for each video, and one row of text for each question."""

    def __init__(self, processor: ProcessorMixin) -> None:
        self.processor = processor

    def encode_examples(self, examples: Sequence[Any]) -> dict[str, torch.Tensor]:
        return self.processor.encode_examples(examples)

    def __call__(self, items: Sequence[dict[str, Any]]) -> dict[str, Any]:
        return {
            **stack_videos([item["video"] for item in items]),
            **self.encode_examples([example for item in items for example in item["examples"]]),
            "video_index": torch.repeat_interleave(torch.tensor([len(item["examples"]) for item in items])),
        }
