"""The stage runner that trains every architecture."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import ProcessorMixin, Trainer, TrainingArguments
from transformers.trainer_utils import TrainOutput, get_last_checkpoint

from ..data import Table
from ..models.base import VideoPreTrainedModel, is_frozen
from .checks import check_examples, warn_of_shared_videos
from .examples import VideoCollator, VideoExamples
from .feature_cache import FeatureCache
from .stages import Stage


class VideoTrainer(Trainer):
    """Trains a model through a list of stages. A batch counts videos, each with all its questions.

    Args:
        args: Settings for all stages. A field that you change from its default replaces the stages' own value, and
            `max_steps` limits each stage. Each stage keeps its checkpoints in a folder of `output_dir`.
        train_dataset: A `Dataset`, or a list of rows, with the columns of `load_table`.
        eval_dataset: Another, for the validation loss.
        processing_class: The model's processor.
        stages: A list of stages, or the name of one of the class's `schedules`.
        feature_cache_dir: Where a frozen encoder's output is kept. By default, `features` in `output_dir`.
        kwargs: As for `Trainer`, except `compute_metrics` and `optimizers`.
    """

    schedules: dict[str, Sequence[Stage]] = {"paper": [Stage("train")]}

    def __init__(
        self,
        model: VideoPreTrainedModel,
        args: TrainingArguments | None = None,
        *,
        train_dataset: "Table | None" = None,
        eval_dataset: "Table | None" = None,
        processing_class: ProcessorMixin,
        stages: Sequence[Stage] | str = "paper",
        feature_cache_dir: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        if kwargs.keys() & {"compute_metrics", "optimizers"}:
            raise TypeError("Stages choose their optimisers, and answers are scored with the pipeline and load_metric.")
        if isinstance(stages, str) and stages not in self.schedules:
            raise ValueError(f"Unknown schedule {stages!r}. Choose from {', '.join(self.schedules)}.")
        self.stages = list(self.schedules[stages] if isinstance(stages, str) else stages)
        if not self.stages or len({stage.name for stage in self.stages}) < len(self.stages):
            raise ValueError("Give at least one stage, and each stage its own name.")

        args = dataclasses.replace(args or TrainingArguments(), remove_unused_columns=False, prediction_loss_only=True)
        self.feature_cache_dir = Path(feature_cache_dir or Path(args.output_dir) / "features")
        self.trainer_kwargs = {"data_collator": VideoCollator(processing_class), **kwargs}
        super().__init__(
            model,
            args,
            train_dataset=train_dataset,
            eval_dataset=eval_dataset,
            processing_class=processing_class,
            **self.trainer_kwargs,
        )

    def train(self, resume_from_checkpoint: bool = False) -> TrainOutput:
        """Run the stages in order. With `resume_from_checkpoint`, each goes on from its last checkpoint, if any."""
        if not isinstance(resume_from_checkpoint, bool | None):
            raise TypeError("Pass resume_from_checkpoint=True: each stage finds its own checkpoint in output_dir.")
        if not self.train_dataset:
            raise ValueError("There is nothing to train on: train_dataset is missing or empty.")
        check_examples(self.train_dataset, self.processing_class)
        warn_of_shared_videos(self.train_dataset, self.eval_dataset)

        steps, history = 0, []
        for stage in self.stages:
            self.model.set_trainable(stage.trainable)
            # A fresh trainer, because DDP fixes which parameters it synchronises when it first wraps the model.
            trainer = self._trainer_for(stage)
            output = trainer._train_stage(resume_from_checkpoint)
            steps += output.global_step
            history += [{**entry, "stage": stage.name} for entry in trainer.state.log_history]
        self.state: Any = dataclasses.replace(trainer.state, global_step=steps, log_history=history)
        self.model.eval()
        return TrainOutput(steps, output.training_loss, output.metrics)

    def compute_loss(self, model: torch.nn.Module, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if objective := self.stages[-1].objective:
            inputs = {**inputs, "objective": objective}
        return super().compute_loss(model, inputs, *args, **kwargs)

    def get_eval_dataloader(self, eval_dataset: "Table | str | None" = None) -> torch.utils.data.DataLoader:
        table = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(table, str):
            table = self.eval_dataset[table]
        return super().get_eval_dataloader(None if table is None else self._examples(table, train=False))

    def _trainer_for(self, stage: Stage) -> "VideoTrainer":
        trainer = type(self)(
            self.model,
            stage.training_arguments(self.args),
            train_dataset=self.train_dataset,
            eval_dataset=self.eval_dataset,
            processing_class=self.processing_class,
            stages=[stage],
            feature_cache_dir=self.feature_cache_dir,
            **self.trainer_kwargs,
        )
        trainer.callback_handler.callbacks = list(self.callback_handler.callbacks)
        return trainer

    def _train_stage(self, resume: bool) -> TrainOutput:
        self.train_dataset: Any = self._examples(self.train_dataset, train=True)
        folder = self.args.output_dir
        return super().train(get_last_checkpoint(folder) if resume and Path(folder).is_dir() else None)

    def _examples(self, table: Table, train: bool) -> VideoExamples:
        examples = VideoExamples(table, self.processing_class, train)
        if is_frozen(self.model.frame_encoder):
            dtype = torch.bfloat16 if self.args.bf16 else torch.float32
            with self.args.main_process_first(desc="caching features"):
                cache = FeatureCache(self.feature_cache_dir, self.model, self.processing_class.video_processor, dtype)
                examples.use_features(cache, show_progress=train and not self.args.disable_tqdm)
        return examples
