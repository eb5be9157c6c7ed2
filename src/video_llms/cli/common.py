"""Arguments and set-up that several commands share."""

import argparse
from collections.abc import Callable
from typing import Any

import torch
from transformers import pipeline

from ..checkpoints import locate_checkpoint
from ..pipelines import VideoQuestionAnsweringPipeline


def add_command(
    commands: Any, name: str, run: Callable[[argparse.Namespace], None], example: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name, help=run.__doc__, description=run.__doc__, epilog=f"example: video-llms {name} {example}"
    )
    parser.set_defaults(run=run)
    return parser


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number, 1 or more, got {text!r}")
    return int(text)


def add_answer_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--num-frames", type=positive, help="frames to look at (default: the model's own sampling)")
    parser.add_argument("--max-new-tokens", type=positive, default=64, help="the longest answer (default: 64)")
    parser.add_argument("--dtype", choices=["auto", "float32", "bfloat16", "float16"], default="auto")


def load_pipeline(model: str, dtype: str, device: torch.device | None = None) -> VideoQuestionAnsweringPipeline:
    locate_checkpoint(model)
    return pipeline("video-question-answering", model=model, dtype=dtype, device=device)
