"""Arguments and set-up that several commands share."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import pipeline

from ..checkpoints import locate_checkpoint
from ..hardware import best_device, best_dtype
from ..pipelines import DEFAULT_MODEL


def add_command(
    commands: Any, name: str, run: Callable[[argparse.Namespace], None], example: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name,
        help=run.__doc__,
        description=run.__doc__,
        epilog=f"example: video-llms {name} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,  # a wrapped example could not be pasted
    )
    parser.set_defaults(run=run)
    return parser


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number, 1 or more, got {text!r}")
    return int(text)


def add_answer_options(parser: argparse.ArgumentParser, max_new_tokens: int = 64) -> None:
    parser.add_argument("--num-frames", type=positive, help="frames to look at (default: the model's own sampling)")
    parser.add_argument("--max-new-tokens", type=positive, default=max_new_tokens, help="default: %(default)s")
    parser.add_argument("--dtype", choices=["auto", "float32", "bfloat16", "float16"], default="auto")


def add_model_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a Hub id or a folder (default: %(default)s)")


def add_video_options(parser: argparse.ArgumentParser) -> None:
    add_model_option(parser)
    parser.add_argument("--start", type=float, help="seconds")
    parser.add_argument("--end", type=float, help="seconds")


def check_new_file(path: Path, suffixes: Sequence[str]) -> str:
    """Before the work, not after it. Returns the suffix."""
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{path}: must end in {', '.join(suffixes)}.")
    if path.exists():
        raise ValueError(f"{path}: already exists. Use another name, or delete it.")
    if not path.parent.is_dir():
        raise ValueError(f"{path.parent}: no such folder.")
    return path.suffix.lower()


def dtype_name(choice: str = "auto") -> str:
    """`--dtype`, with "auto" settled, so that a run can record it."""
    return str(best_dtype(best_device())).removeprefix("torch.") if choice == "auto" else choice


def load_pipeline(task: str, model: str, dtype: str, device: torch.device | None = None, **options: Any) -> Any:
    locate_checkpoint(model)
    return pipeline(task, model=model, dtype=dtype, device=device, **options)


def result_lines(result: dict[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in result.items():
        if isinstance(value, dict):
            yield from [indent + name, *result_lines(value, indent + "  ")] if value else []
        else:
            yield f"{indent + name:<24} {value:.4f}" if isinstance(value, float) else f"{indent + name:<24} {value}"
