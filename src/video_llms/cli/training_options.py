"""The options that `train`, `pretrain`, `tune` and `distill` share, and the trainer that they describe."""

import argparse
import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

lazy import torch
lazy from transformers import TrainingArguments
lazy from transformers.integrations import INTEGRATION_TO_CALLBACK

from ..defaults import MAX_BROKEN_SHARE
from ..extras import require
from ..files import read_json_object
from .common import positive
from .init import DEFAULT_PRESET, PARTS, add_model_options, build_or_load, is_our_model
lazy from ..checkpoints import checkpoint_identity
lazy from ..data import is_stream, table_digest
lazy from ..data.digests import data_digest, file_digest
lazy from ..data.examples import table_texts
lazy from ..evaluation.held_out import TrainingAnswers
lazy from ..hardware import best_device, best_dtype
lazy from ..models import ARCHITECTURES
lazy from ..models.lora import add_lora, merged_into, narrow_base
lazy from ..models.mvgpt.encoders import MVGPTPreTrainedModel
lazy from ..models.mvgpt.heads import HEADS
lazy from ..models.stages import Stage
lazy from ..training import HubVideoTrainer, load_for_sharding, trainer_class_for
lazy from ..training.run_folder import NUM_PROCESSES, WORK_FOLDER
lazy from ..training.sharding import FSDP_NEEDS_GPUS, is_sharding

# These change neither the weights nor the meaning of a checkpoint.
INCIDENTAL = {
    "url",
    "concurrency",
    "run",
    "output",
    "resume",
    "workers",
    "report_to",
    "push_to_hub",
    "public",
    "max_broken",
    "save_steps",
}
INCIDENTAL |= {"trials", "json", "feature_cache", "gradient_checkpointing", "merge", "no_baseline"}
INCIDENTAL |= {"split_turns"}  # a table that loads without it has the same rows with it
# The settings that stand for the data's content.
TABLE = "table"
CLIPS = "version of a clip or its subtitles"
VALIDATION = "version of the validation data"
SEARCHED = {"learning_rate", "weight_decay"}
STREAMED_TEXTS = 10_000  # rows to fit a new tokenizer to
DEFAULT_RANK = 16
HEAD_TASKS = ("classification", "qa", "retrieval")
MAX_HEAD_ANSWERS = 1000


def add_training_options(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    add = parser.add_argument_group("schedule").add_argument
    add("--max-steps", type=positive, default=-1, help="steps in each stage, in place of its epochs")
    add("--epochs", type=float, help="epochs of the last stage")
    add("--learning-rate", type=float, help="of the last stage")
    add("--hyperparameters", type=Path, metavar="FILE", help="the result of `video-llms tune`")
    add("--batch-size", type=positive, help="videos on each device, in every stage")
    add("--accumulate", type=positive, metavar="N", help="batches in a step, in every stage")
    add("--ema", type=float, metavar="DECAY", help="end with a moving average of the weights, such as 0.999")
    add(
        "--lora",
        type=int,
        nargs="?",
        const=DEFAULT_RANK,
        metavar="RANK",
        help="train adapters (a Hub model's default; 0: none)",
    )
    add("--qlora", action="store_true", help="train adapters on a base in 4 bits")
    add("--head", choices=HEAD_TASKS, help="train one of MV-GPT's heads, in place of its decoder")
    add("--merge", action="store_true", help="save a whole model, and not the adapter alone")
    add = parser.add_argument_group("running").add_argument
    add("--precision", choices=["fp32", "bf16", "fp16"], help="default: mixed bf16 where the hardware has it")
    add("--gradient-checkpointing", action="store_true", help="less memory, more time")
    add("--fsdp", action="store_true", help="shard the model over the GPUs")
    add("--workers", type=positive, default=0, help="processes that decode videos, for each device")
    add("--feature-cache", type=Path, metavar="DIR", help="keep a frozen encoder's features here, for later runs")
    add(
        "--max-broken",
        type=float,
        default=MAX_BROKEN_SHARE,
        metavar="SHARE",
        help="of clips to skip (default: %(default)s)",
    )
    add("--save-steps", type=positive, default=0.25, metavar="N", help="default: four times a stage, at most 500 apart")
    add("--report-to", nargs="+", default=[], metavar="NAME", help="such as tensorboard or wandb")
    add("--resume", action="store_true", help="go on with an unfinished run even if its settings or data differ")


def run_settings(args: argparse.Namespace, table: Any, validation: Any) -> dict[str, Any]:
    """What must be equal for a run to be the same one. The names are those that its refusal gives."""
    settings = {name: value for name, value in vars(args).items() if name not in INCIDENTAL}
    settings["hyperparameters"] = _searched_settings(args)
    settings[NUM_PROCESSES] = int(os.environ.get("WORLD_SIZE", 1))
    settings["version of the starting model"] = _starting_models(args)
    if not is_stream(table):
        settings[TABLE] = table_digest(table)
        settings[CLIPS] = data_digest(table)
    elif (table_file := Path(args.train).expanduser()).is_file():
        settings[TABLE] = file_digest(table_file)
    settings[VALIDATION] = None if validation is None else data_digest(validation)
    return json.loads(json.dumps(settings, default=str))


def _starting_models(args: argparse.Namespace) -> dict[str, str]:
    """The identity of the saved model, or of each part, that the command names."""
    names = [getattr(args, part) for part in PARTS if getattr(args, part)]
    if args.architecture not in ARCHITECTURES:
        names.append(args.architecture)
    identities = {}
    for name in names:
        if name not in ARCHITECTURES:
            with suppress(OSError):  # loading it will say what is wrong
                identities[name] = checkpoint_identity(name)
    return identities


def make_trainer(args: argparse.Namespace, table: Any, validation: Any, phase: str = "", **arguments: Any) -> Any:
    """
    Args:
        phase: What the name of the schedule starts with.
        arguments: Fields of `TrainingArguments`, in place of those that the options give.
    """
    _check_options(args)
    # These come first, because making them joins the processes.
    training_arguments = _training_arguments(args, validation, arguments)
    load = partial(_starting_model, args, table)
    model, processor = load_for_sharding(load) if _uses_fsdp(args) else load()

    trainer_class = trainer_class_for(model)
    # A head has one schedule, whatever its size.
    preset = getattr(model, "head_task", None) or args.preset or getattr(model.config, "preset", None) or DEFAULT_PRESET
    hub_options = {"num_frames": args.num_frames} if issubclass(trainer_class, HubVideoTrainer) else {}
    return trainer_class(
        model,
        training_arguments,
        train_dataset=table,
        eval_dataset=validation,
        processing_class=processor,
        stages=_stages(args, trainer_class.schedule(phase + preset, model)),
        feature_cache_dir=args.feature_cache,
        ema_decay=args.ema,
        max_broken_share=args.max_broken,
        **hub_options,
    )


def merged_model(args: argparse.Namespace, adapter: Any, table: Any) -> Any:
    """The starting model with a trained adapter's changes. It is loaded again if training held it in fewer bits."""
    if all(weight.dtype == torch.float32 for weight in adapter.parameters()):
        return adapter.merge_and_unload()
    base, _ = build_or_load(args, _texts(table))
    return merged_into(base, adapter).eval()


def _check_options(args: argparse.Namespace) -> None:
    if args.lora is not None and args.lora < 0:
        raise ValueError("--lora takes a rank of 1 or more, or 0 for no adapters.")
    if _uses_fsdp(args) and (best_device().type == "cpu" or "WORLD_SIZE" not in os.environ):
        raise ValueError(FSDP_NEEDS_GPUS)  # the trainer would say so only once the model is loaded
    if args.qlora and (args.lora == 0 or _uses_fsdp(args)):
        raise ValueError("--qlora trains adapters on an unsharded model, so it goes with neither --lora 0 nor --fsdp.")
    if args.head and (args.lora or args.qlora or getattr(args, "stream", False)):
        raise ValueError("--head goes with none of --lora, --qlora and --stream.")
    if "tensorboard" in args.report_to:
        require("tensorboard", "tensorboard")
    if unknown := {*args.report_to} - {*INTEGRATION_TO_CALLBACK, "none", "all"}:
        raise ValueError(f"--report-to takes {', '.join(INTEGRATION_TO_CALLBACK)}, not {min(unknown)}.")


def _uses_fsdp(args: argparse.Namespace) -> bool:
    return args.fsdp or is_sharding()


def _precision(args: argparse.Namespace) -> str:
    return args.precision or ("bf16" if best_dtype(best_device()) == torch.bfloat16 else "fp32")


def _training_arguments(args: argparse.Namespace, validation: Any, overrides: dict[str, Any]) -> TrainingArguments:
    settings = {
        "max_steps": args.max_steps,
        "seed": args.seed,
        "use_cpu": best_device().type == "cpu",
        "bf16": _precision(args) == "bf16",
        "fp16": _precision(args) == "fp16",
        "fsdp": args.fsdp or None,
        "activation_checkpointing": args.gradient_checkpointing,
        "dataloader_num_workers": args.workers,
        "eval_strategy": "no" if validation is None else "epoch",
        "save_steps": args.save_steps,
        "save_total_limit": 1,
        "logging_steps": 0.05,
        "report_to": args.report_to,
        "disable_tqdm": False,
    }
    return TrainingArguments(str(args.output / WORK_FOLDER), **settings | overrides)


def _starting_model(args: argparse.Namespace, table: Any) -> tuple[Any, Any]:
    """The model, with its adapters if it gets any, and its processor."""
    rank = args.lora
    if rank is None:
        rank = DEFAULT_RANK if args.qlora or not is_our_model(args.architecture) else 0
    if not rank:
        model, processor = build_or_load(args, _texts(table))
        return (_with_head(args, model, table) if args.head else model), processor

    # Under adapters the base is frozen, and mixed precision would round it at every step anyway.
    base_dtype = torch.bfloat16 if _precision(args) == "bf16" else torch.float32
    model, processor = build_or_load(args, _texts(table), base_dtype, four_bit=args.qlora)
    model = add_lora(model, rank)
    narrow_base(model, base_dtype)
    return model, processor


def _with_head(args: argparse.Namespace, model: Any, table: Any) -> Any:
    if not isinstance(model, MVGPTPreTrainedModel):
        raise ValueError(f"--head is for mvgpt or a saved MV-GPT, and {args.architecture} is neither.")
    if args.head == "retrieval":
        return HEADS[args.head].from_encoder(model)
    answers = TrainingAnswers(table).overall
    if len(answers) < 2:
        raise ValueError(f"--head {args.head} needs at least two different answers or labels, got {len(answers)}.")
    # An open question's rare answers cannot be learned. A classifier's labels are all kept.
    limit = MAX_HEAD_ANSWERS if args.head == "qa" else None
    return HEADS[args.head].from_encoder(model, sorted(answer for answer, _ in answers.most_common(limit)))


def _texts(table: Any) -> Iterator[str]:
    """Nothing is read unless a new tokenizer is fitted."""
    if not is_stream(table):
        yield from table_texts(table)
        return
    for row in islice(table, STREAMED_TEXTS):  # one at a time, as a row can hold a whole video
        yield from table_texts([row])


def _stages(args: argparse.Namespace, schedule: Sequence[Stage]) -> list[Stage]:
    searched = _searched_settings(args)
    if searched and searched.keys() != {stage.name for stage in schedule}:
        raise ValueError(f"{args.hyperparameters}: is for the stages {', '.join(searched)}, which this model lacks.")
    for_every_stage = _given(per_device_train_batch_size=args.batch_size, gradient_accumulation_steps=args.accumulate)
    for_last_stage = _given(num_train_epochs=args.epochs, learning_rate=args.learning_rate)
    if not all(0 < value < math.inf for value in for_last_stage.values()):
        raise ValueError("--epochs and --learning-rate must be above 0.")

    stages = [stage.with_arguments(**searched.get(stage.name, {}), **for_every_stage) for stage in schedule]
    stages[-1] = stages[-1].with_arguments(**for_last_stage)
    return stages


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _searched_settings(args: argparse.Namespace) -> dict[str, dict[str, float]]:
    if not args.hyperparameters:
        return {}
    problem = ValueError(f"{args.hyperparameters}: is not a result of `video-llms tune`.")
    searched = {}
    try:
        for stage, settings in read_json_object(args.hyperparameters).items():
            searched[stage] = {name: float(value) for name, value in settings.items()}
    except ValueError, TypeError, AttributeError, OverflowError:
        raise problem from None

    for settings in searched.values():
        if not (settings.keys() <= SEARCHED and all(0 <= value < math.inf for value in settings.values())):
            raise problem
    if not searched:
        raise problem
    return searched
