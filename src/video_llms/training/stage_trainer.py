"""The `Trainer` for one stage. `VideoTrainer` makes a fresh one for each."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import send_to_device
from torch.utils.data import DataLoader
from transformers import PreTrainedModel, ProgressCallback, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_utils import EvalLoopOutput, TrainOutput

from ..data import Table, is_stream
from ..files import read_json_object
from ..models.lora import base_of
from ..models.stages import Stage
from .batch_norm import synchronized_batch_norm
from .checkpoint_folders import last_checkpoint
from .checkpointing import SafeCheckpoints
from .checks import validation_tables
from .ema import WeightAverage
from .examples import EvaluationBatches, VideoExamples
from .seeding import StepSeeds
from .sharding import WholeOptimizerState, gather_into, local_shard, sharded_copy
from .stage_data import StageData
from .streaming import StreamBatches

MIN_STREAMED_VIDEOS = 50  # a stream's share of broken clips is not judged on fewer


class DivergedError(ValueError):
    """The loss or the weights are no longer finite."""


class StageTrainer(Trainer):
    """Runs the steps of one stage. To change how a step is taken, subclass this, and name the subclass as a
    `VideoTrainer`'s `stage_trainer_class`.

    Args:
        args: With the stage's own values, and its own `output_dir`.
        stage: The stage to run.
        data: Holds the model, and turns the tables into examples.
        input_digests: What the run is trained from, to keep in each checkpoint.
        kwargs: As for `Trainer`.
    """

    def __init__(
        self, args: TrainingArguments, stage: Stage, data: StageData, input_digests: dict[str, str], **kwargs: Any
    ) -> None:
        # With several GPUs and no launcher, Trainer would use DataParallel, which parts questions from their videos.
        args._n_gpu = min(args.n_gpu, 1)
        super().__init__(data.model, args, **kwargs)
        self.stage = stage
        self.data = data
        self.checkpoints = SafeCheckpoints(args, self.accelerator, input_digests)
        self.average: WeightAverage | None = None
        self.stream: StreamBatches | None = None
        self._validation_examples: dict[int, VideoExamples] = {}  # by the id of their table
        self._loss_parts: dict[str, torch.Tensor] = {}  # summed since they were last logged
        self._loss_parts_since = 0
        if self.is_fsdp_enabled:
            self.model: Any = sharded_copy(data.model, self.accelerator)
            self.model_wrapped = self.model
            self.callback_handler.model = self.model

    def train(self, resume_from_checkpoint: bool = False) -> TrainOutput:
        """Run the stage, from its last whole checkpoint if asked to and if it has one."""
        checkpoint = last_checkpoint(self.args.output_dir) if resume_from_checkpoint else None
        if checkpoint:
            read_json_object(Path(checkpoint, TRAINER_STATE_NAME))  # if it is damaged, Trainer would not name it
        self._prepare_data(checkpoint)

        callbacks: list[TrainerCallback] = [StepSeeds(self.stage.name, self.data.reader), self.checkpoints]
        if self.stage.ema_decay:
            self.average = WeightAverage(self.stage.ema_decay, checkpoint)
            callbacks.append(self.average)
        if self.is_fsdp_enabled:
            callbacks.append(WholeOptimizerState())
        self.callback_handler.callbacks += callbacks

        with ExitStack() as stack:
            stack.callback(self._close_progress_bar)
            stack.enter_context(self.checkpoints.explaining_failures())
            if self.args.world_size > 1:
                stack.enter_context(synchronized_batch_norm(self.model))
            output = super().train(checkpoint)
        self._check_broken_clips()

        if self.is_fsdp_enabled:
            gather_into(self.data.model, self.model_wrapped)
        else:
            # Otherwise the model would go on running under this stage's autocast.
            self.accelerator.unwrap_model(self.model_wrapped, keep_fp32_wrapper=False)
        return output

    def create_optimizer(self, model: Any = None) -> torch.optim.Optimizer:
        is_new = self.optimizer is None
        optimizer = super().create_optimizer(model)
        if is_new:
            for name, factor in self.stage.learning_rate_factors.items():
                _scale_learning_rate(optimizer, base_of(self.model).get_submodule(name), factor)
        return optimizer

    def get_train_dataloader(self) -> DataLoader:
        if self.stream is None:
            return super().get_train_dataloader()
        return self.stream.data_loader(self.data_collator)

    def get_resumed_dataloader(self, dataloader: DataLoader, num_batches: int) -> DataLoader:
        if self.stream is None:
            return super().get_resumed_dataloader(dataloader, num_batches)
        return dataloader  # it starts where the checkpoint's stopped

    def get_batch_samples(self, epoch_iterator: Iterator, *args: Any, **kwargs: Any) -> tuple[list, Any]:
        # Resumed from a stage's very last step, Trainer would take one more if that was not the end of an epoch.
        if self.state.global_step >= self.state.max_steps:
            self.control.should_training_stop = True
            return [], None
        batches, num_items = super().get_batch_samples(epoch_iterator, *args, **kwargs)
        if self.stream is not None:
            self.stream.mark_used(len(batches))
        return batches, num_items

    def training_step(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        """After a fault, every process stops together, and before the weights change."""
        self._check_broken_clips()
        loss = super().training_step(*args, **kwargs)
        self._require_finite(loss.isfinite().all(), "loss is")
        return loss

    def compute_loss(
        self, model: torch.nn.Module, inputs: dict[str, Any], return_outputs: bool = False, **kwargs: Any
    ) -> Any:
        if self.stage.objective:
            inputs = {**inputs, "objective": self.stage.objective}
        # Under FSDP, accelerate does not turn mixed precision on by itself.
        with self.accelerator.autocast():
            loss, outputs = super().compute_loss(model, inputs, return_outputs=True, **kwargs)
        if model.training:
            self._add_loss_parts(outputs.get("losses", {}), is_counted=kwargs.get("num_items_in_batch") is not None)
        return (loss, outputs) if return_outputs else loss

    def floating_point_ops(self, inputs: dict[str, Any]) -> int:
        """Trainer's estimate leaves out the frames, and counts the parameters again for every batch."""
        return 0

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        """Adds each named part of the training loss, as `loss_<name>`."""
        if "loss" in logs:
            steps = self.state.global_step - self._loss_parts_since
            for name, total in self._loss_parts.items():
                logs[f"loss_{name}"] = self.accelerator.reduce(total, "sum").item() / steps
            self._loss_parts = {}
        super().log(logs, *args, **kwargs)

    def get_eval_dataloader(self, eval_dataset: Table | str | None = None) -> DataLoader:
        table = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(table, str):
            table = self.eval_dataset[table]
        if not table:
            raise ValueError("There is nothing to evaluate on: eval_dataset is missing or empty.")
        examples = self._validation_examples.get(id(table)) or self.data.examples(table, self.args, train=False)
        batches = EvaluationBatches(examples, self.data_collator, self.args)
        return DataLoader(batches, batch_size=None, num_workers=self.args.dataloader_num_workers)

    def evaluation_loop(self, dataloader: Any, *_: Any, metric_key_prefix: str = "eval", **__: Any) -> EvalLoopOutput:
        """Trainer's own loop takes a batch's first dimension for its size, and ours count different things."""
        weights: AbstractContextManager = self.average.applied() if self.average else nullcontext()
        total_loss = torch.zeros((), device=self.args.device)
        total_examples = torch.zeros((), device=self.args.device)
        self.model.eval()
        with weights, torch.no_grad():
            for inputs, num_examples in dataloader:
                loss = self.compute_loss(self.model, send_to_device(inputs, self.args.device))
                if num_examples:  # a stand-in batch has none
                    total_loss += loss.float() * num_examples
                    total_examples += num_examples

        loss_sum, count = self.accelerator.reduce(torch.stack([total_loss, total_examples]), "sum").tolist()
        metrics = {f"{metric_key_prefix}_loss": loss_sum / count, f"{metric_key_prefix}_examples": round(count)}
        return EvalLoopOutput(None, None, metrics, len(dataloader.dataset.examples))

    def save_model(self, output_dir: str, _internal_call: bool = False) -> None:
        """Begins a checkpoint. Trainer adds the optimiser's state, and under FSDP each process's shards."""
        # A finite loss can still leave broken weights, which must not take the last good checkpoint's place.
        finite = [local_shard(weight).isfinite().all() for weight in self.model.parameters() if weight.requires_grad]
        self._require_finite(torch.stack(finite).all(), "weights are")

        self.checkpoints.begin(output_dir)
        if self.average is not None:
            self.average.save(output_dir, self.args)
        if self.stream is not None:
            self.stream.save_position(output_dir)
        if self.is_fsdp_enabled or not isinstance(self.model, PreTrainedModel):
            super().save_model(output_dir, _internal_call=True)
        elif self.args.should_save:
            # Trainer resumes by the weights' names in memory, and would quietly miss any saved under older ones.
            self.model.save_pretrained(output_dir, save_original_format=False)
            self.processing_class.save_pretrained(output_dir)

    def _prepare_data(self, checkpoint: str | None) -> None:
        for table in validation_tables(self.eval_dataset):
            self._validation_examples[id(table)] = self.data.examples(table, self.args, train=False)
        if is_stream(self.train_dataset):
            self.stream = StreamBatches(self.train_dataset, self.data.reader, self.args, checkpoint)
        else:
            self.train_dataset: Any = self.data.examples(self.train_dataset, self.args, train=True)

    def _add_loss_parts(self, parts: Mapping[str, torch.Tensor], is_counted: bool) -> None:
        """A part that was divided by the step's count of tokens is already this batch's share. Others are means."""
        if not self._loss_parts:
            self._loss_parts_since = self.state.global_step
        batches_in_step = self.current_gradient_accumulation_steps * self.args.world_size
        for name, part in parts.items():
            share = part.detach() if is_counted else part.detach() / batches_in_step
            self._loss_parts[name] = self._loss_parts.get(name, 0) + share

    def _check_broken_clips(self) -> None:
        if self.stream is None:
            num_videos = self.train_dataset.num_videos
            num_videos += sum(examples.num_videos for examples in self._validation_examples.values())
        else:
            streamed = self.state.global_step * self.get_total_train_batch_size(self.args)
            num_videos = max(streamed, MIN_STREAMED_VIDEOS)
        self.data.reader.broken_clips.check(self.accelerator, num_videos)

    def _require_finite(self, is_finite: torch.Tensor, what: str) -> None:
        failures = self.accelerator.reduce((~is_finite).float().to(self.args.device), "sum")
        if failures.item():
            raise DivergedError(
                f"The {what} not finite at step {self.state.global_step + 1} of stage {self.stage.name!r}. "
                "Lower the learning rate. The last checkpoint, if there is one, is whole."
            )

    def _close_progress_bar(self) -> None:
        """After a failure Trainer leaves it open, and the error would be printed on its line."""
        for callback in self.callback_handler.callbacks:
            if isinstance(callback, ProgressCallback) and callback.training_bar is not None:
                callback.training_bar.close()


def _scale_learning_rate(optimizer: torch.optim.Optimizer, module: torch.nn.Module, factor: float) -> None:
    """Move the module's parameters to groups of their own, which keep their weight decay."""
    own = set(module.parameters())
    for group in list(optimizer.param_groups):
        moved = [parameter for parameter in group["params"] if parameter in own]
        kept = [parameter for parameter in group["params"] if parameter not in own]
        if moved and kept:
            group["params"] = kept
            optimizer.add_param_group(group | {"params": moved, "lr": group["lr"] * factor})
        elif moved:
            group["lr"] *= factor
