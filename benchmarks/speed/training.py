"""Seconds for each question in a preset's last stage. Both sides train the same parts, in the same precision."""

import tempfile
import time
from typing import Any

from transformers import Trainer, TrainingArguments, logging

import video_llms
from video_llms.cli.common import dtype_name
from video_llms.data import group_by_segment
from video_llms.data.examples import labelled_examples
from video_llms.hardware import best_device
from video_llms.models import ARCHITECTURES
from video_llms.models.processing import stack_videos
from video_llms.training import trainer_class_for

logging.set_verbosity_error()
VIDEOS, PLAIN_BATCH, PLAIN_STEPS = 12, 8, 3


class Training:
    def __init__(self, architecture: str, preset: str, table: str) -> None:
        rows = video_llms.load_table(table)
        self.table = rows.select([row for indices in group_by_segment(rows)[:VIDEOS] for row in indices])
        self.model, self.processor = ARCHITECTURES[architecture].build(preset)
        self.trainer_class = trainer_class_for(self.model)
        self.stage = self.trainer_class.schedule(preset, self.model)[-1].with_arguments(num_train_epochs=1)

    def ours(self, _: Any) -> float:
        """One epoch, with the time of caching a frozen encoder's features."""
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            data = {"train_dataset": self.table, "processing_class": self.processor}
            self.trainer_class(self.model, _arguments(folder), stages=[self.stage], **data).train()
        return (time.perf_counter() - start) / len(self.table)

    def plain(self, _: Any) -> float:
        """A `Trainer` that decodes and encodes for each row."""

        def collate(rows: list[dict]) -> dict:
            videos = stack_videos([self.processor.video_processor.process(row["video"]) for row in rows])
            return videos | self.processor.encode_examples([labelled_examples(row)[0] for row in rows])

        self.model.set_trainable(self.stage.trainable, self.stage.frozen)
        with tempfile.TemporaryDirectory() as folder:
            options = {"per_device_train_batch_size": PLAIN_BATCH, "max_steps": PLAIN_STEPS}
            arguments = _arguments(folder, remove_unused_columns=False, **options)
            metrics = Trainer(self.model, arguments, collate, self.table.shuffle(0)).train().metrics
        return metrics["train_runtime"] / (PLAIN_BATCH * PLAIN_STEPS)


def _arguments(folder: str, **options: Any) -> TrainingArguments:
    use_cpu, bf16 = best_device().type == "cpu", dtype_name() == "bfloat16"
    return TrainingArguments(folder, bf16=bf16, use_cpu=use_cpu, save_strategy="no", disable_tqdm=True, **options)
