"""Rows of a table, grouped so that a step reads each video once for all its questions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from tqdm.auto import tqdm
from transformers import ProcessorMixin

from ..data import Segment, Table, group_by_segment, select_rows, training_pairs, undecoded
from ..models.processing import stack_videos
from .feature_cache import FeatureCache

MAX_ROWS_PER_STEP = 64  # a video with more comes up more than once in an epoch, which bounds a step's memory


class VideoExamples(torch.utils.data.Dataset):
    """One item for each video: its pixels or cached features, and its (question, answer) pairs."""

    def __init__(self, table: Table, processor: ProcessorMixin, train: bool) -> None:
        self.table = undecoded(table)
        self.processor = processor
        self.train = train
        self.feature_files: list[Path] = []
        self.groups = group_by_segment(self.table, MAX_ROWS_PER_STEP)

    def use_features(self, cache: FeatureCache, show_progress: bool) -> None:
        groups = tqdm(self.groups, "Encoding videos", unit="video", disable=not show_progress)
        self.feature_files = [cache.ensure(Segment.of(self.table[rows[0]])) for rows in groups]

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, index: int) -> dict[str, Any]:
        rows = select_rows(self.table, self.groups[index])
        if self.feature_files:
            video = load_file(self.feature_files[index])
        else:
            segment = Segment.of(rows[0])
            video = self.processor.video_processor.process(segment.video, self.train, **segment.window)
        return {"video": video, "pairs": [pair for row in rows for pair in training_pairs(row)]}


class VideoCollator:
    """Batches items as one row of pixels for each video, and one row of text for each question."""

    def __init__(self, processor: ProcessorMixin) -> None:
        self.processor = processor

    def __call__(self, items: Sequence[dict[str, Any]]) -> dict[str, torch.Tensor]:
        return {
            **stack_videos([item["video"] for item in items]),
            **self.processor.encode_examples([pair for item in items for pair in item["pairs"]]),
            "video_index": torch.repeat_interleave(torch.tensor([len(item["pairs"]) for item in items])),
        }
