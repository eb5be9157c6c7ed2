"""`video-llms train`, `pretrain` and `tune`."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from ..checkpoints import is_adapter
from ..files import written_whole
from ..models import ARCHITECTURES
from ..models.lora import base_of
from ..models.upload import upload_model
from .common import add_command, positive
from .run_folder import RunFolder
from .training_options import add_training_options, make_trainer, run_settings

LABELLED = "a table of videos with answers, captions, labels or tracks"


def add_commands(commands: Any) -> None:
    for name, run, data, example in (
        ("train", train, LABELLED, "resnet-vllm --preset small --train labels.csv --output my-model"),
        ("pretrain", pretrain, "a folder or table of videos with speech", "mvgpt --train talks/ --output pretrained"),
        ("tune", tune, LABELLED, "resnet-vllm --train labels.csv --validation held-out.csv --output search"),
    ):
        parser = add_command(commands, name, run, example)
        parser.add_argument(
            "architecture", metavar="ARCH_OR_MODEL", help=f"{', '.join(ARCHITECTURES)}, a folder or a Hub id"
        )
        parser.add_argument("--train", required=True, metavar="FILE", help=data)
        parser.add_argument("--validation", required=run is tune, metavar="FILE", help="another, to score on")
        if run is train:
            parser.add_argument("--stream", action="store_true", help="read --train as it goes; needs --max-steps")
        if run is tune:
            parser.add_argument("--trials", type=positive, default=12, help="for each stage (default: %(default)s)")
        else:
            parser.add_argument("--push-to-hub", metavar="REPO", help="upload the finished model")
            parser.add_argument("--public", action="store_true", help="if that makes a repository, let anyone see it")
        add_training_options(parser)


def train(args: argparse.Namespace) -> None:
    """Train a model on a table of videos. The same command resumes a stopped run."""
    from ..data.tables import load_table

    table = load_table(args.train, streaming=args.stream)
    fit(args, table, load_table(args.validation) if args.validation else None, finish=score_validation)
    _deliver(args)


def pretrain(args: argparse.Namespace) -> None:
    """Pretrain IterCoTok or MV-GPT on what is said in unlabelled videos."""
    from ..data.utterances import load_utterances

    load = partial(load_utterances, max_broken_share=args.max_broken)
    fit(args, load(args.train), load(args.validation) if args.validation else None, "pretrain-")
    _deliver(args)


def tune(args: argparse.Namespace) -> None:
    """Search for each stage's learning rate and weight decay. The same command resumes a stopped search."""
    from ..data.tables import load_table
    from ..training.search import search_stages

    table, validation, folder = load_table(args.train), load_table(args.validation), RunFolder(args.output)
    folder.check(settings := run_settings(args, table), args.resume)
    with folder.claim(settings), redirect_stdout(sys.stderr):
        best = search_stages(make_trainer(args, table, validation, save_strategy="no", eval_strategy="no"), args.trials)
    with written_whole(args.output / "best.json") as partial_file:
        partial_file.write_text(json.dumps(best, indent=2) + "\n", encoding="utf-8")
    print(args.output / "best.json")


def fit(
    args: argparse.Namespace, table: Any, validation: Any, phase: str = "", finish: Callable[[Any], None] | None = None
) -> None:
    """Train into `args.output`, or go on doing so. `finish` gets the trainer before its model is saved."""
    folder = RunFolder(args.output)
    folder.check(settings := run_settings(args, table), args.resume)
    with folder.claim(settings) if _is_main_process() else nullcontext(), redirect_stdout(sys.stderr):
        if not folder.is_finished:
            trainer = make_trainer(args, table, validation, phase)
            trainer.train(resume_from_checkpoint=True)
            trainer.accelerator.end_training()
            if _is_main_process():
                folder.publish(partial(_save, args, trainer, finish))
    if _is_main_process():
        folder.clean_up()


def _save(args: argparse.Namespace, trainer: Any, finish: Callable[[Any], None] | None, folder: Path) -> None:
    # An adapter is of use only beside the model that it was trained on, and a new or merged one is saved nowhere.
    has_base = args.architecture not in ARCHITECTURES and not is_adapter(args.architecture)
    leaves_its_base = getattr(args, "push_to_hub", None) and Path(args.architecture).exists()
    if trainer.model is not base_of(trainer.model) and (args.merge or leaves_its_base or not has_base):
        trainer.model = trainer.model.merge_and_unload()
    if finish:
        finish(trainer)
    trainer.save_model(str(folder))
    trainer.state.save_to_json(str(folder / "trainer_state.json"))
    if causes := trainer.broken_clips.causes():
        (folder / "broken_clips.txt").write_text("\n".join([*causes, ""]), encoding="utf-8")


def score_validation(trainer: Any) -> None:
    """For the log and the model card."""
    from ..evaluation import score_model

    if trainer.eval_dataset is not None:
        model = base_of(trainer.model)
        scores = score_model(model, trainer.processing_class, trainer.eval_dataset, trainer.args.device)
        trainer.record.scores |= {name: value for name, value in scores.items() if isinstance(value, float)}
        print(json.dumps(scores))


def _deliver(args: argparse.Namespace) -> None:
    if _is_main_process():
        print(args.output)
        if args.push_to_hub:
            print(upload_model(args.output, args.push_to_hub, private=not args.public))


def _is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"
