"""`video-llms init`, `pretrain` and `train`."""

import argparse
import shutil
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModel, AutoProcessor, set_seed
from transformers.utils import CONFIG_NAME

from ..checkpoints import locate_checkpoint
from ..data.examples import table_texts
from ..hardware import best_device, best_dtype
from ..models import ARCHITECTURES
from .common import add_command, positive

DEFAULT_PRESET = "small"
PARTS = list(dict.fromkeys(part for architecture in ARCHITECTURES.values() for part in architecture.parts))
WORK_FOLDER = "checkpoints"


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "init", init, "resnet-vllm --preset tiny --output my-model")
    parser.add_argument("architecture", choices=ARCHITECTURES)
    _add_model_options(parser)

    parser = add_command(commands, "train", train, "resnet-vllm --preset small --train labels.csv --output my-model")
    _add_training_options(parser, "a table of videos with answers, captions, labels or tracks")
    parser = add_command(commands, "pretrain", pretrain, "mvgpt --preset small --train narrated/ --output pretrained")
    _add_training_options(parser, "a folder or table of videos with speech, subtitles or transcripts")


def _add_training_options(parser: argparse.ArgumentParser, data: str) -> None:
    parser.add_argument("architecture", metavar="ARCH_OR_MODEL", help=f"{', '.join(ARCHITECTURES)}, or a saved model")
    _add_model_options(parser)
    parser.add_argument("--train", required=True, metavar="FILE", help=data)
    parser.add_argument("--validation", metavar="FILE", help="another, whose loss is logged after each epoch")
    parser.add_argument("--max-steps", type=positive, default=-1, help="steps in each stage, in place of its epochs")
    parser.add_argument("--epochs", type=float, help="epochs of the last stage")
    parser.add_argument("--learning-rate", type=float, help="of the last stage")
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint of the same command")


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", choices=["tiny", "small", "paper"], help="default: a saved model's own, else small")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    for part in PARTS:
        parser.add_argument(_flag(part), metavar="MODEL", help="a Hub id or folder, in place of the preset's")
    parser.add_argument("--seed", type=int, default=42)


def init(args: argparse.Namespace) -> None:
    """Save a new, untrained model."""
    _check_output(args.output)
    for part in _build(args, ()):
        part.save_pretrained(args.output)
    print(args.output)


def train(args: argparse.Namespace) -> None:
    """Train a model on a table of videos."""
    from ..data.tables import load_table

    _train(args, load_table, "")


def pretrain(args: argparse.Namespace) -> None:
    """Pretrain IterCoTok or MV-GPT on what is said in unlabelled videos."""
    from ..data.utterances import load_utterances

    _train(args, load_utterances, "pretrain-")


def _train(args: argparse.Namespace, load_table: Callable[[str], Any], phase: str) -> None:
    from transformers import TrainingArguments

    from ..training import TRAINERS

    _check_output(args.output)
    work = args.output / WORK_FOLDER
    if any(work.glob("*/checkpoint-*")) and not args.resume:
        raise ValueError(
            f"{args.output}: holds an unfinished run. Add --resume to go on with it, or use another folder."
        )
    last_stage = {"num_train_epochs": args.epochs, "learning_rate": args.learning_rate}
    last_stage = {name: value for name, value in last_stage.items() if value is not None}
    if not all(0 < value < float("inf") for value in last_stage.values()):
        raise ValueError("--epochs and --learning-rate must be above 0.")
    table, validation = load_table(args.train), load_table(args.validation) if args.validation else None

    if args.architecture in ARCHITECTURES:
        model, processor = _build(args, table_texts(table))
    else:
        model, processor = _load(args, TRAINERS)
    trainer_class, device = TRAINERS[model.config.model_type], best_device()
    *stages, last = trainer_class.schedule(phase + (args.preset or model.config.preset or DEFAULT_PRESET), model)
    settings = TrainingArguments(
        str(work),
        max_steps=args.max_steps,
        seed=args.seed,
        use_cpu=device.type == "cpu",
        bf16=best_dtype(device) == torch.bfloat16,
        eval_strategy="epoch" if validation else "no",
        save_strategy="steps",
        save_steps=0.25,
        save_total_limit=1,
        logging_steps=0.05,
        disable_tqdm=False,
    )
    with redirect_stdout(sys.stderr):  # Trainer prints its logs
        trainer = trainer_class(
            model,
            settings,
            train_dataset=table,
            eval_dataset=validation,
            processing_class=processor,
            stages=[*stages, last.with_arguments(**last_stage)],
        )
        trainer.train(resume_from_checkpoint=args.resume)
    trainer.save_model(str(args.output))
    if trainer.is_world_process_zero():
        trainer.state.save_to_json(str(args.output / "trainer_state.json"))
        shutil.rmtree(work)
        print(args.output)


def _check_output(folder: Path) -> None:
    """Anything else in the folder could be overwritten, or deleted with the checkpoints."""
    if (folder / CONFIG_NAME).exists():
        raise ValueError(f"{folder}: already holds a model. Use another folder, or delete it.")
    if folder.exists() and any(path.name != WORK_FOLDER for path in folder.iterdir()):
        raise ValueError(f"{folder}: is not empty. Use a new folder.")


def _build(args: argparse.Namespace, texts: Iterable[str]) -> tuple[Any, Any]:
    set_seed(args.seed)
    architecture, parts = ARCHITECTURES[args.architecture], _named_parts(args)
    if unknown := parts.keys() - architecture.parts:
        raise ValueError(
            f"{args.architecture} takes {', '.join(map(_flag, architecture.parts))}, not {_flag(min(unknown))}."
        )
    return architecture.build(args.preset or DEFAULT_PRESET, texts=texts, **parts)


def _named_parts(args: argparse.Namespace) -> dict[str, str]:
    return {part: getattr(args, part) for part in PARTS if getattr(args, part)}


def _flag(part: str) -> str:
    return f"--{part.replace('_', '-')}"


def _load(args: argparse.Namespace, trainable: Iterable[str]) -> tuple[Any, Any]:
    if parts := _named_parts(args):
        raise ValueError(f"{_flag(min(parts))} is for a new model, not a saved one.")
    locate_checkpoint(args.architecture)
    if AutoConfig.from_pretrained(args.architecture).model_type not in trainable:
        raise ValueError(f"{args.architecture}: only these architectures can be trained: {', '.join(ARCHITECTURES)}.")
    return AutoModel.from_pretrained(args.architecture, dtype=torch.float32), AutoProcessor.from_pretrained(
        args.architecture
    )
