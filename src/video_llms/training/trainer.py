"""The stage runner that trains every architecture."""

import dataclasses
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from transformers import ProcessorMixin, Trainer, TrainingArguments
from transformers.trainer_utils import TrainOutput, get_last_checkpoint

from ..data import Table
from ..models.base import VideoPreTrainedModel, is_frozen
from .checks import check_examples, warn_of_shared_videos
from .ema import WeightAverage
from .examples import VideoCollator, VideoExamples
from .feature_cache import FeatureCache
from .stages import Stage

TRAINERS: dict[str, type["VideoTrainer"]] = {}  # by `model_type`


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
        ema_decay: Keep a moving average of the weights in every stage, such as 0.999, or with 0 in none.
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
        ema_decay: float | None = None,
        **kwargs: Any,
    ) -> None:
        if kwargs.keys() & {"compute_metrics", "optimizers"}:
            raise TypeError("Stages choose their optimisers, and answers are scored with the pipeline and load_metric.")
        self.stages = list(self.schedule(stages, model) if isinstance(stages, str) else stages)
        if ema_decay is not None:
            self.stages = [dataclasses.replace(stage, ema_decay=ema_decay or None) for stage in self.stages]
        if not self.stages or len({stage.name for stage in self.stages}) < len(self.stages):
            raise ValueError("Give at least one stage, and each stage its own name.")

        args = dataclasses.replace(args or TrainingArguments(), remove_unused_columns=False, prediction_loss_only=True)
        self.feature_cache_dir = Path(feature_cache_dir or Path(args.output_dir) / "features")
        self.trainer_kwargs = kwargs
        self._average: WeightAverage | None = None
        self._loss_parts: dict[str, torch.Tensor] = {}
        self._loss_parts_since = 0
        super().__init__(
            model,
            args,
            train_dataset=train_dataset,
            eval_dataset=eval_dataset,
            processing_class=processing_class,
            **{"data_collator": self.collator_for(model, processing_class), **kwargs},
        )

    def __init_subclass__(cls, model_type: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if model_type:
            TRAINERS[model_type] = cls

    @classmethod
    def schedule(cls, name: str, model: VideoPreTrainedModel) -> Sequence[Stage]:
        if name not in cls.schedules:
            raise ValueError(f"{cls.__name__} has no schedule {name!r}. Choose from {', '.join(cls.schedules)}.")
        return cls.schedules[name]

    @staticmethod
    def collator_for(model: Any, processor: Any) -> VideoCollator:
        return VideoCollator(processor)

    def train(self, resume_from_checkpoint: bool = False) -> TrainOutput:
        """Run the stages in order. With `resume_from_checkpoint`, each goes on from its last checkpoint, if any."""
        if not isinstance(resume_from_checkpoint, bool | None):
            raise TypeError("Pass resume_from_checkpoint=True: each stage finds its own checkpoint in output_dir.")
        if not self.train_dataset:
            raise ValueError("There is nothing to train on: train_dataset is missing or empty.")
        for part, make_examples in dict.fromkeys((stage.part, stage.examples) for stage in self.stages):
            trainer_class, model, processor = self._part(part)
            check_examples(self.train_dataset, make_examples, trainer_class.collator_for(model, processor))
        warn_of_shared_videos(self.train_dataset, self.eval_dataset)

        steps, history = 0, []
        for stage in self.stages:
            # A fresh trainer, because DDP fixes which parameters it synchronises when it first wraps the model.
            trainer = self._trainer_for(stage)
            output = trainer._train_stage(resume_from_checkpoint)
            steps += output.global_step
            history += [{**entry, "stage": stage.name} for entry in trainer.state.log_history]
        self.state: Any = dataclasses.replace(trainer.state, global_step=steps, log_history=history)
        self.model.eval()
        return TrainOutput(steps, output.training_loss, output.metrics)

    def compute_loss(
        self, model: torch.nn.Module, inputs: dict[str, Any], return_outputs: bool = False, **kwargs: Any
    ) -> Any:
        if objective := self.stages[-1].objective:
            inputs = {**inputs, "objective": objective}
        loss, outputs = super().compute_loss(model, inputs, return_outputs=True, **kwargs)
        if model.training:
            if not self._loss_parts:
                self._loss_parts_since = self.state.global_step
            # With a count, each part is already this batch's share of the whole step's. Without, it is a mean.
            counted = kwargs.get("num_items_in_batch") is not None
            shares = 1 if counted else self.current_gradient_accumulation_steps * self.args.world_size
            for name, part in outputs.get("losses", {}).items():
                self._loss_parts[name] = self._loss_parts.get(name, 0) + part.detach() / shares
        return (loss, outputs) if return_outputs else loss

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        """Adds each named part of the training loss, as `loss_<name>`."""
        if "loss" in logs:
            steps = max(self.state.global_step - self._loss_parts_since, 1)
            for name, total in self._loss_parts.items():
                logs[f"loss_{name}"] = self.accelerator.reduce(total, "sum").item() / steps
            self._loss_parts = {}
        super().log(logs, *args, **kwargs)

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        """The last stage's loss on validation data."""
        if self.stages[-1].part:
            return self._trainer_for(self.stages[-1]).evaluate(*args, **kwargs)
        return super().evaluate(*args, **kwargs)

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> Any:
        with self._average.applied() if self._average else nullcontext():
            return super().evaluation_loop(*args, **kwargs)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        super().save_model(output_dir, _internal_call)
        if self._average:
            self._average.save(output_dir or self.args.output_dir, self.args)

    def get_eval_dataloader(self, eval_dataset: "Table | str | None" = None) -> torch.utils.data.DataLoader:
        table = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(table, str):
            table = self.eval_dataset[table]
        return super().get_eval_dataloader(None if table is None else self._examples(table, train=False))

    def _part(self, name: str | None) -> tuple[type["VideoTrainer"], Any, Any]:
        if name is None:
            return type(self), self.model, self.processing_class
        model = self.model.get_submodule(name)
        return TRAINERS[model.config.model_type], model, getattr(self.processing_class, name)

    def _trainer_for(self, stage: Stage) -> "VideoTrainer":
        trainer_class, model, processor = self._part(stage.part)
        model.set_trainable(stage.trainable, stage.frozen)
        trainer = trainer_class(
            model,
            stage.training_arguments(self.args),
            train_dataset=self.train_dataset,
            eval_dataset=self.eval_dataset,
            processing_class=processor,
            stages=[dataclasses.replace(stage, part=None)],
            feature_cache_dir=self.feature_cache_dir,
            **self.trainer_kwargs,
        )
        trainer.callback_handler.callbacks = list(self.callback_handler.callbacks)
        return trainer

    def _train_stage(self, resume: bool) -> TrainOutput:
        self.train_dataset: Any = self._examples(self.train_dataset, train=True)
        folder = self.args.output_dir
        checkpoint = get_last_checkpoint(folder) if resume and Path(folder).is_dir() else None
        if decay := self.stages[0].ema_decay:
            self._average = WeightAverage(decay, checkpoint)
            self.callback_handler.callbacks.insert(0, self._average)
        return super().train(checkpoint)

    def _examples(self, table: Table, train: bool) -> VideoExamples:
        examples = VideoExamples(table, self.processing_class, train, self.stages[-1].examples)
        show_progress = train and not self.args.disable_tqdm
        if getattr(self.processing_class, "use_speech", False) and getattr(self.model, "reads_speech", True):
            with self.args.main_process_first(desc="finding speech"):
                examples.find_transcripts(show_progress)
        if is_frozen(self.model.frame_encoder):
            dtype = torch.bfloat16 if self.args.bf16 else torch.float32
            with self.args.main_process_first(desc="caching features"):
                cache = FeatureCache(self.feature_cache_dir, self.model, self.processing_class.video_processor, dtype)
                examples.use_features(cache, show_progress)
        return examples
