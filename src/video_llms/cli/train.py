"""`video-llms train`, `pretrain` and `tune`."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

lazy from datasets import Dataset

from .architectures import architecture_names
from .common import add_command, positive
from .held_out import print_held_out, report_held_out
from .init import is_our_model
from .own_files import OwnFiles
from .table_options import add_split_turns_option
from .training_options import add_training_options, make_trainer, merged_model, run_settings
lazy from ..checkpoints import is_adapter
lazy from ..data import iterate_rows
lazy from ..data.benchmarks import load_benchmark
lazy from ..data.tables import load_table
lazy from ..data.utterances import load_utterances
lazy from ..evaluation.held_out import hold_out
lazy from ..models import ARCHITECTURES
lazy from ..models.lora import base_of
lazy from ..models.upload import upload_model
lazy from ..training.conversations import load_conversations
lazy from ..training.run_folder import RunFolder
lazy from ..training.search import search_stages
lazy from ..training.webdataset import SHARD_SUFFIX, load_shards

BEST_NAME = "best.json"
LABELLED = "a table of videos with answers, captions, labels or tracks"
HOLD_OUT = 0.2

type Finish = Callable[[Any, Path], None]


def add_commands(commands: Any) -> None:
    names = ", ".join(architecture_names())
    for name, run, data, example in (
        ("train", train, LABELLED, "resnet-vllm --preset small --train labels.csv --output my-model"),
        ("pretrain", pretrain, "a folder or table of videos with speech", "mvgpt --train talks/ --output pretrained"),
        ("tune", tune, LABELLED, "resnet-vllm --train labels.csv --validation held-out.csv --output search"),
    ):
        parser = add_command(commands, name, run, example)
        parser.add_argument("architecture", metavar="ARCH_OR_MODEL", help=f"{names}, a folder or a Hub id")
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument("--train", metavar="FILE", help=data)
        source.add_argument("--benchmark", metavar="NAME", type=str.lower, help="its training split, such as msvd-qa")
        parser.add_argument("--root", metavar="DIR", help="the benchmark's folder")
        parser.add_argument("--validation", required=run is tune, metavar="FILE", help="another, to score on")
        add_split_turns_option(parser)
        if run is train:
            parser.add_argument("--stream", action="store_true", help="read --train as it goes; needs --max-steps")
            parser.add_argument(
                "--hold-out",
                type=float,
                metavar="SHARE",
                help=f"of the videos, to score on if there is no --validation (default: {HOLD_OUT}, at most 50 videos)",
            )
            parser.add_argument("--no-baseline", action="store_true", help="do not compare with the default model")
        if run is tune:
            parser.add_argument("--trials", type=positive, default=12, help="for each stage (default: %(default)s)")
        else:
            parser.add_argument("--push-to-hub", metavar="REPO", help="upload the finished model")
            parser.add_argument("--public", action="store_true", help="if that makes a repository, let anyone see it")
        add_training_options(parser)


def train(args: argparse.Namespace) -> None:
    """Train a model on a table of videos. The same command resumes a stopped run."""
    table = _benchmark(args) or _load_rows(args, args.train, args.stream)
    validation = _load_rows(args, args.validation) if args.validation else None
    if validation is None:
        table, validation = _hold_out(args, table)
    with trained_model(args, table, validation, finish=partial(report_held_out, args)):
        if _is_main_process():
            print_held_out(args.output)
        _deliver(args)


def pretrain(args: argparse.Namespace) -> None:
    """Pretrain IterCoTok or MV-GPT on what is said in unlabelled videos."""
    load = partial(load_utterances, max_broken_share=args.max_broken, split_turns=args.split_turns)
    source = _benchmark(args) or args.train
    if args.benchmark == "howto100m":  # its captions are what is said
        source = source.rename_column("caption", "transcript")
    table = load(source)
    validation = load(args.validation) if args.validation else None
    with trained_model(args, table, validation, "pretrain-"):
        _deliver(args)


def tune(args: argparse.Namespace) -> None:
    """Search for each stage's learning rate and weight decay. The same command resumes a stopped search."""
    table = _benchmark(args) or _load_rows(args, args.train)
    validation = _load_rows(args, args.validation)
    folder = RunFolder(args.output)
    own_files = OwnFiles(args.output)
    folder.stored_settings()  # a wrong folder is refused before the videos are read
    settings = run_settings(args, table, validation)
    folder.check(settings, args.resume)
    own_files.check_replaceable(BEST_NAME)

    with folder.claim(settings), redirect_stdout(sys.stderr):
        best = search_stages(make_trainer(args, table, validation, save_strategy="no", eval_strategy="no"), args.trials)
        path = own_files.write(BEST_NAME, json.dumps(best, indent=2) + "\n")
    print(path)


def _benchmark(args: argparse.Namespace) -> Dataset | None:
    """The training split of the benchmark that the command names, if it names one."""
    if bool(args.benchmark) != bool(args.root):
        raise ValueError("--benchmark and --root go together.")
    if not args.benchmark:
        return None
    if getattr(args, "stream", False):
        raise ValueError("--stream is for --train. A benchmark is read whole.")
    return load_benchmark(args.benchmark, args.root, "train")


def _hold_out(args: argparse.Namespace, table: Any) -> tuple[Any, Dataset | None]:
    """By default, only from a user's own table, and for one of our models that answers."""
    share = args.hold_out
    if share is None:
        has_tracks = not args.stream and any(row.get("tracks") for row in iterate_rows(table))
        is_usual = not (args.stream or args.benchmark or has_tracks or args.head == "retrieval")
        share = HOLD_OUT if is_usual and is_our_model(args.architecture) else 0
    if not 0 <= share <= 0.5:
        raise ValueError(f"--hold-out must lie from 0 to 0.5, got {share}.")
    if share and args.stream:
        raise ValueError("--hold-out cannot split a stream. Use --validation.")
    return hold_out(table, share, args.seed) if share else (table, None)


def _load_rows(args: argparse.Namespace, source: str, streaming: bool = False) -> Any:
    if source.endswith(SHARD_SUFFIX):
        if not streaming:
            raise ValueError(f"{source}: WebDataset shards can be read only by train, as --train with --stream.")
        return load_shards(source)
    is_whole_file = Path(source).expanduser().is_file() and not streaming
    if is_whole_file and not args.split_turns and not is_our_model(args.architecture):
        return load_conversations(source)
    return load_table(source, streaming=streaming, split_turns=args.split_turns)


@contextmanager
def trained_model(
    args: argparse.Namespace,
    table: Any,
    validation: Any,
    phase: str = "",
    finish: Finish | None = None,
    start_again_on: Collection[str] = (),
) -> Iterator[None]:
    """Train into `args.output`, or go on doing so, and run the block once the model is there.

    The run counts as unfinished until the block ends, so the same command resumes one that stopped in it.

    Args:
        phase: What the name of the schedule starts with.
        finish: Gets the trainer before its model is saved, and the folder that it will be saved to.
        start_again_on: If only these settings have changed, training starts again and is not refused.
    """
    folder = RunFolder(args.output)
    folder.stored_settings()  # a wrong folder is refused before the videos are read
    settings = run_settings(args, table, validation)
    changes = set(folder.changes(settings))
    start_again = bool(changes) and changes <= set(start_again_on) and not (args.resume or folder.is_trained)
    if start_again:
        print("video-llms: the training data has changed, so training starts again.", file=sys.stderr)
    else:
        folder.check(settings, args.resume)

    with folder.claim(settings, start_again) if _is_main_process() else nullcontext():
        if not folder.is_trained:
            with redirect_stdout(sys.stderr):
                _train_and_save(args, make_trainer(args, table, validation, phase), folder, finish)
        if _is_main_process():
            folder.publish()
            yield
            folder.clean_up(args.feature_cache)
        else:
            yield


def _train_and_save(args: argparse.Namespace, trainer: Any, folder: RunFolder, finish: Finish | None) -> None:
    # The folder has compared the data already, and knows of --resume.
    trainer.train(resume_from_checkpoint=True, check_inputs=False)
    trainer.accelerator.end_training()
    trainer.accelerator.free_memory()  # scoring needs what the optimiser held
    if _is_main_process():
        folder.save(partial(_save, args, trainer, finish))


def _save(args: argparse.Namespace, trainer: Any, finish: Finish | None, folder: Path) -> None:
    # An adapter is of use only beside the model that it was trained on, and a new or merged one is saved nowhere.
    has_base = args.architecture not in ARCHITECTURES and not is_adapter(args.architecture)
    leaves_its_base = getattr(args, "push_to_hub", None) and Path(args.architecture).exists()
    if trainer.model is not base_of(trainer.model) and (args.merge or leaves_its_base or not has_base):
        trainer.model = merged_model(args, trainer.model, trainer.train_dataset)
    if finish:
        finish(trainer, folder)
    trainer.save_model(str(folder))
    trainer.state.save_to_json(str(folder / "trainer_state.json"))
    if causes := trainer.broken_clips.causes():
        (folder / "broken_clips.txt").write_text("\n".join([*causes, ""]), encoding="utf-8")


def _deliver(args: argparse.Namespace) -> None:
    if _is_main_process():
        print(args.output)
        if args.push_to_hub:
            files = RunFolder(args.output).model_files()
            print(upload_model(args.output, args.push_to_hub, private=not args.public, files=files))


def _is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"
