"""The stage runner that trains every architecture."""

import dataclasses
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from transformers import ProcessorMixin, Trainer, TrainingArguments
from transformers.integrations import TensorBoardCallback
from transformers.trainer_utils import TrainOutput

from ..data import Table, group_by_segment, is_stream
from ..data.digests import data_digest
from ..data.rows import MAX_BROKEN_SHARE
from ..evaluation.marking import marked_answers
from ..evaluation.prediction_rows import Prediction
from ..feedback import VideoWarning
from ..models.adapter_base import BaseWeights
from ..models.architecture import schedules_of
from ..models.base import VideoPreTrainedModel
from ..models.calibration import Calibration, answerer_of, calibration_of
from ..models.card import TrainingRecord, keeping_users_card, write_card
from ..models.lora import base_of, in_one_precision, save_adapter_record, set_trainable
from ..models.stages import Stage
from ..models.upload import save_and_upload
from .broken_clips import BROKEN_CLIPS_FOLDER, BrokenClips
from .calibrating import fit_familiarity, fit_platt
from .checkpoint_folders import set_aside
from .checks import check_examples, check_same_inputs, warn_of_shared_videos
from .collators import VideoCollator
from .concept_fitting import ConceptNames, fit_concepts
from .examples import VideoExamples, VideoReader
from .feature_cache import FEATURES_FOLDER
from .sharding import FSDP_NEEDS_GPUS
from .stage_data import StageData, stream_sample
from .stage_trainer import StageTrainer
from .webdataset import with_table_columns
from .workers import share_imports_with_workers

TRAINERS: dict[str, type[VideoTrainer]] = {}  # by `model_type`
ANY_HUB_MODEL = "*"
# The methods of `Trainer` that a `VideoTrainer` runs itself. A stage's trainer runs all the others.
RUNNER_METHODS = {"train", "evaluate", "predict", "save_model", "push_to_hub", "add_callback", "remove_callback"}


class VideoTrainer(Trainer):
    """Trains a model through a list of stages. A batch counts videos, each with all its questions.

    It holds what the stages share: the model, the data and the callbacks. A fresh `stage_trainer_class` takes each
    stage's steps, so that is the class in which to override `compute_loss`, `create_optimizer` and the like.

    Args:
        model: A model, or one with adapters from `add_lora`.
        args: Settings for all stages. A field that you set replaces the stages' own value, and `max_steps` limits
            each stage. Each stage keeps its checkpoints in a folder of `output_dir`.
        train_dataset: A `Dataset`, a list of rows or an `IterableDataset`, with the columns of `load_table`.
        eval_dataset: Another, for the validation loss.
        processing_class: The model's processor.
        stages: A list of stages, or the name of one of the architecture's schedules. By default, that of the preset
            which the model was built from, or `paper` for a model that was assembled from parts.
        feature_cache_dir: Where a frozen encoder's output is kept. By default, `features` in `output_dir`.
        ema_decay: Keep a moving average of the weights in every stage, such as 0.999, or with 0 in none.
        max_broken_share: Clips that cannot be read are skipped and named. Past this share of all, training stops.
        kwargs: As for `Trainer`, except `compute_metrics` and `optimizers`.
    """

    schedules: Mapping[str, Sequence[Stage]] = {}  # if empty, those that the model's architecture registered
    stage_trainer_class: type[StageTrainer] = StageTrainer

    def __init__(
        self,
        model: Any,
        args: TrainingArguments | None = None,
        *,
        train_dataset: Table | None = None,
        eval_dataset: Table | None = None,
        processing_class: ProcessorMixin,
        stages: Sequence[Stage] | str | None = None,
        feature_cache_dir: str | Path | None = None,
        ema_decay: float | None = None,
        max_broken_share: float = MAX_BROKEN_SHARE,
        **kwargs: Any,
    ) -> None:
        if kwargs.keys() & {"compute_metrics", "optimizers"}:
            raise TypeError("Stages choose their optimisers, and answers are scored with the pipeline and load_metric.")
        if stages is None:
            stages = self.default_schedule(model)
        if isinstance(stages, str):
            stages = self.schedule(stages, model)
        if not stages or len({stage.name for stage in stages}) < len(stages):
            raise ValueError("Give at least one stage, and each stage its own name.")
        if ema_decay is not None:
            stages = [dataclasses.replace(stage, ema_decay=ema_decay or None) for stage in stages]
        self.stages = list(stages)

        args = _for_video(args or TrainingArguments())
        self.feature_cache_dir = Path(feature_cache_dir or Path(args.output_dir) / FEATURES_FOLDER)
        self.is_cache_kept = feature_cache_dir is not None
        self.broken_clips = BrokenClips(Path(args.output_dir) / BROKEN_CLIPS_FOLDER, max_broken_share)
        self.record = TrainingRecord.of(model)
        self.input_digests: dict[str, str] = {}
        self.trainer_kwargs = kwargs
        self._concept_names: ConceptNames | None = None
        super().__init__(
            model,
            args,
            train_dataset=with_table_columns(train_dataset),
            eval_dataset=with_table_columns(eval_dataset),
            processing_class=processing_class,
            **kwargs,
        )

        if args.fsdp and not self.is_fsdp_enabled:
            raise ValueError(FSDP_NEEDS_GPUS)
        if args.n_gpu > 1:
            message = f"Training uses one of the {args.n_gpu} GPUs. To use them all, start it with torchrun."
            warnings.warn(message, VideoWarning, stacklevel=2)
        if args.dataloader_num_workers:
            share_imports_with_workers()

    def __init_subclass__(cls, model_type: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in vars(cls).keys() - RUNNER_METHODS:
            if not name.startswith("__") and callable(vars(Trainer).get(name)):
                raise TypeError(
                    f"{cls.__name__}.{name} would never run. Define it in a subclass of "
                    f"{cls.stage_trainer_class.__name__}, and make that the stage_trainer_class of {cls.__name__}."
                )
        if model_type:
            TRAINERS[model_type] = cls
            cls.schedules = cls.schedules or schedules_of(model_type)

    @classmethod
    def default_schedule(cls, model: Any) -> str:
        return getattr(model.config, "preset", None) or "paper"

    @classmethod
    def schedule(cls, name: str, model: Any) -> Sequence[Stage]:
        schedules = cls.schedules or schedules_of(model.config.model_type)
        if name not in schedules:
            raise ValueError(f"{cls.__name__} has no schedule {name!r}. Choose from {', '.join(schedules)}.")
        return schedules[name]

    @classmethod
    def collator_for(cls, model: Any, processor: Any) -> VideoCollator:
        """Override this to change how videos and their examples become a batch."""
        return VideoCollator(processor)

    @classmethod
    def reader_for(cls, model: Any, processor: Any, stage: Stage, broken_clips: BrokenClips) -> VideoReader:
        """Override this to change how a video and its rows are read."""
        finds_speech = getattr(processor, "use_speech", False) and getattr(model, "reads_speech", True)
        return VideoReader(processor, stage.examples, broken_clips, finds_speech=finds_speech)

    def train(self, resume_from_checkpoint: bool = False, *, check_inputs: bool = True) -> TrainOutput:
        """Run the stages in order.

        Args:
            resume_from_checkpoint: Each stage goes on from its last whole checkpoint, if it has one. Without this, an
                earlier run's checkpoints are moved aside, never overwritten.
            check_inputs: Keep a digest of the training data, and of an adapter's base, in each checkpoint, and refuse
                to resume from one that had others. It reads every video once.
        """
        if not isinstance(resume_from_checkpoint, bool | None):
            raise TypeError("Pass resume_from_checkpoint=True: each stage finds its own checkpoint in output_dir.")
        self.check_data()
        self.input_digests = self._digest_inputs(resume_from_checkpoint) if check_inputs else {}
        self._prepare_folders(resume_from_checkpoint)
        self._set_calibration(None)

        steps = 0
        history = []
        for stage in self.stages:
            trainer, output = self.run_stage(stage, resume_from_checkpoint)
            state = trainer.state
            steps += output.global_step
            history += [{**entry, "stage": stage.name} for entry in state.log_history]
            self.record.add_stage(stage.name, trainer.args, state)
            if stage is self._stages_of(stage.part)[-1]:
                self._fit_familiarity(trainer)
            del trainer  # the next stage needs the memory of its optimiser and shards

        self.state: Any = dataclasses.replace(state, global_step=steps, log_history=history)
        self.record.add_data(self.train_dataset, self.broken_clips.report(self.accelerator))
        self.record.keep_in(self.model.eval())
        return TrainOutput(steps, output.training_loss, output.metrics | {"broken_clips": self.record.broken_clips})

    def check_data(self) -> None:
        """Refuse a row that a stage could not learn from, before the first step. A stream is not read ahead."""
        if is_stream(self.train_dataset):
            return
        if not self.train_dataset:
            raise ValueError("There is nothing to train on: train_dataset is missing or empty.")
        distinct_stages = {(stage.part, stage.examples): stage for stage in self.stages}
        for stage in distinct_stages.values():
            part_class, model, processor = self._part(stage.part)
            reader = part_class.reader_for(model, processor, stage, self.broken_clips)
            check_examples(self.train_dataset, reader.examples_of, part_class.collator_for(model, processor))
        warn_of_shared_videos(self.train_dataset, self.eval_dataset)

    def run_stage(self, stage: Stage, resume: bool = False) -> tuple[StageTrainer, TrainOutput]:
        """With a fresh trainer, because DDP fixes which parameters it synchronises when it first wraps the model."""
        needs_count = stage.min_steps and not is_stream(self.train_dataset)
        args = stage.training_arguments(self.args, len(group_by_segment(self.train_dataset)) if needs_count else 0)
        if is_stream(self.train_dataset) and args.max_steps < 1:
            raise ValueError("A streamed data set has no epochs. Set max_steps.")
        _, model, processor = self._part(stage.part)
        set_trainable(model, stage.trainable, stage.frozen)
        if stage.name == self._stages_of(stage.part)[0].name and getattr(model, "concepts", None) is not None:
            examples = self._stage_data(stage).examples_to_sample(self.train_dataset, args)
            self._concept_names = fit_concepts(base_of(model), processor.tokenizer, examples)
        trainer = self._stage_trainer(stage, args, self.train_dataset)
        return trainer, trainer.train(resume)

    def calibrate(self, predictions: Iterable[Prediction]) -> None:
        """Make the scores match how often the model is right. Call it once, after `train`.

        Args:
            predictions: The model's own on held-out rows, as from `predict_model`. Captions are passed over.
        """
        calibration = calibration_of(base_of(self.model))
        answers = marked_answers(predictions)
        if calibration is not None and answers:
            scores = [answer.prediction["score"] for answer in answers]
            self._set_calibration(fit_platt(calibration, scores, [answer.is_right for answer in answers]))

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        """The last stage's loss on validation data. The arguments are those of `Trainer.evaluate`."""
        stage = self.stages[-1]
        trainer = self._stage_trainer(stage, stage.training_arguments(self.args), train_dataset=None)
        trainer.state = self.state
        return trainer.evaluate(*args, **kwargs)

    def predict(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("Answers come from the pipeline: pipeline(task, model=trainer.model, processor=processor).")

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model or adapter, its processor and its card. Uploads them only if `args.push_to_hub` is set."""
        folder = output_dir or self.args.output_dir
        if self.args.should_save:
            self.record.keep_in(self.model)
            if base_of(self.model) is self.model:
                self.model.save_pretrained(folder)
            else:
                with keeping_users_card(folder):
                    self.model.save_pretrained(folder)
                save_adapter_record(self.model, self.record, folder)
            self.processing_class.save_pretrained(folder)
            write_card(folder, self.model, self.record)
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub()

    def push_to_hub(self, commit_message: str = "Upload model", token: str | None = None, **kwargs: Any) -> str | None:
        """Upload the model, its processor and its card, and nothing else in `output_dir`. A new repository is private
        unless `args.hub_private_repo` is False."""
        if not self.is_world_process_zero():
            return None
        name = self.args.hub_model_id or Path(self.args.output_dir).absolute().name
        options = {"private": self.args.hub_private_repo, "token": token or self.args.hub_token, **kwargs}
        save = partial(self.save_model, _internal_call=True)
        return save_and_upload(save, name, commit_message=commit_message, **options)

    def init_hf_repo(self, *args: Any, **kwargs: Any) -> None:
        """The repository is made by the first upload."""

    def _prepare_folders(self, resuming: bool) -> None:
        for stage in self.stages:
            stage_folder = Path(self.args.output_dir, stage.name)
            if resuming:
                check_same_inputs(stage_folder, self.input_digests)
            elif self.args.should_save:
                set_aside(stage_folder)
        if self.args.should_save:
            self.broken_clips.clear()
        self.accelerator.wait_for_everyone()

    def _digest_inputs(self, resuming: bool) -> dict[str, str]:
        """What decides the weights and is not in a checkpoint, by the name that an error gives it."""
        saves = any(stage.training_arguments(self.args).save_strategy != "no" for stage in self.stages)
        if not (saves or resuming):
            return {}
        digests = {}
        if not is_stream(self.train_dataset):
            digests["rows, clips or subtitles"] = data_digest(self.train_dataset)
        if base_weights := BaseWeights.of(self.model):
            digests["base weights"] = base_weights.digest
        return digests

    def _stages_of(self, part: str | None) -> list[Stage]:
        return [stage for stage in self.stages if stage.part == part]

    def _fit_familiarity(self, trainer: StageTrainer) -> None:
        """For one of our models that answers. Only the process that saves is sure to hold the whole model."""
        model = base_of(trainer.data.model)
        answers = isinstance(model, VideoPreTrainedModel) and model.gives_answers and model.frame_encoder is not None
        if answers and self.args.should_save:
            examples = trainer.train_dataset
            if is_stream(examples):
                examples = VideoExamples(stream_sample(examples), trainer.data.reader)
            with in_one_precision(model):
                calibration = fit_familiarity(
                    model, trainer.processing_class.video_processor, examples, self._concept_names
                )
            self._set_calibration(calibration)

    def _set_calibration(self, calibration: Calibration | None) -> None:
        answerer_of(base_of(self.model)).calibration = calibration
        self.record.is_calibrated = calibration is not None

    def _stage_data(self, stage: Stage) -> StageData:
        part_class, model, processor = self._part(stage.part)
        reader = part_class.reader_for(model, processor, stage, self.broken_clips)
        return StageData(model, reader, self.feature_cache_dir, self.is_cache_kept)

    def _part(self, name: str | None) -> tuple[type[VideoTrainer], Any, Any]:
        """The trainer class, the model and the processor of a stage's `part`."""
        if name is None:
            return type(self), self.model, self.processing_class
        model = base_of(self.model).get_submodule(name)
        return trainer_class_for(model), model, getattr(self.processing_class, name)

    def _stage_trainer(self, stage: Stage, args: TrainingArguments, train_dataset: Table | None) -> StageTrainer:
        part_class, model, processor = self._part(stage.part)
        trainer = self.stage_trainer_class(
            dataclasses.replace(args, push_to_hub=False),
            stage,
            self._stage_data(stage),
            self.input_digests,
            train_dataset=train_dataset,
            eval_dataset=self.eval_dataset,
            processing_class=processor,
            **{"data_collator": part_class.collator_for(model, processor), **self.trainer_kwargs},
        )

        # The stage gets this trainer's callbacks, but a TensorBoard reporter of its own. The first stage's keeps its
        # folder, and would draw the next stage's steps over the same curves.
        reporter = trainer.pop_callback(TensorBoardCallback)
        callbacks = []
        for callback in self.callback_handler.callbacks:
            callbacks.append(reporter if reporter and type(callback) is TensorBoardCallback else callback)
        trainer.callback_handler.callbacks = callbacks
        return trainer


def trainer_class_for(model: Any) -> type[VideoTrainer]:
    if isinstance(base_of(model), VideoPreTrainedModel):
        return TRAINERS.get(model.config.model_type, VideoTrainer)
    return TRAINERS.get(model.config.model_type, TRAINERS[ANY_HUB_MODEL])


def _for_video(args: TrainingArguments) -> TrainingArguments:
    args = dataclasses.replace(
        args,
        remove_unused_columns=False,
        dataloader_pin_memory=args.dataloader_pin_memory and args.device.type != "cpu",
        # Parts go unused: the sound of a silent clip, and pretraining's heads in fine-tuning.
        ddp_find_unused_parameters=args.ddp_find_unused_parameters is not False,
    )
    # A batch's tensors have different first dimensions, so one process cannot cut it up for the others.
    args.accelerator_config = dataclasses.replace(args.accelerator_config, dispatch_batches=False)
    return args
