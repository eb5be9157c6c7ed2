"""What the checks of the papers' claims share."""

import sys
import tempfile
from collections.abc import Iterable
from contextlib import redirect_stdout
from typing import Any

from transformers import TrainingArguments

import video_llms
from video_llms.training import trainer_class_for


def in_memory(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows with their clips decoded, for runs that read the same small clips again and again."""
    rows = list(rows)
    clips = {path: video_llms.load_video(path) for path in {row["video"] for row in rows}}
    return [row | {"video": clips[row["video"]]} for row in rows]


def train(model: Any, processor: Any, rows: Any, stages: Any, seed: int = 0, **arguments: Any) -> None:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        settings = TrainingArguments(
            folder, seed=seed, save_strategy="no", disable_tqdm=True, logging_steps=0.1, **arguments
        )
        trainer_class = trainer_class_for(model)
        trainer_class(model, settings, train_dataset=rows, processing_class=processor, stages=stages).train()
