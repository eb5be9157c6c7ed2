"""Arguments and set-up that several commands share.

In this package, whatever needs torch, transformers or datasets is imported lazily, and used only once a command runs.
Building the parser then takes no time, and so neither does `--help` or an error in the arguments.
"""

import argparse
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Self

lazy import torch
lazy from transformers import pipeline

from ..defaults import DEFAULT_CONCURRENCY, DEFAULT_MAX_NEW_TOKENS, DEFAULT_MODEL, KEY_VARIABLE
from ..feedback import VideoWarning
from ..files import read_json_object
from ..tasks import QA
lazy from ..checkpoints import checkpoint_identity, locate_checkpoint
lazy from ..hardware import best_device, best_dtype
lazy from ..media import Cue, read_subtitles
lazy from ..media.subtitles import read_text
lazy from ..pipelines import remote_pipeline
lazy from ..schemas import checked_schema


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


def add_answer_options(parser: argparse.ArgumentParser, max_new_tokens: int | None = None) -> None:
    parser.add_argument("--num-frames", type=positive, help="frames to look at (default: the model's own sampling)")
    parser.add_argument("--max-pixels", type=positive, help="in a frame, if the model takes any size")
    limit = max_new_tokens or DEFAULT_MAX_NEW_TOKENS
    parser.add_argument("--max-new-tokens", type=positive, default=max_new_tokens, help=f"default: {limit}")
    parser.add_argument("--dtype", choices=["auto", "float32", "bfloat16", "float16"], default="auto")


def add_model_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help=f"a Hub id or a folder (default: {DEFAULT_MODEL})")


def add_server_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help=f"answer through this OpenAI-compatible server (key: ${KEY_VARIABLE})")
    parser.add_argument(
        "--concurrency", type=positive, default=DEFAULT_CONCURRENCY, help="calls to it at once (default: %(default)s)"
    )


def add_schema_option(parser: argparse.ArgumentParser | argparse._MutuallyExclusiveGroup) -> None:
    parser.add_argument("--schema", type=Path, metavar="FILE", help="answer in JSON that follows this JSON Schema")


def add_speech_options(parser: argparse.ArgumentParser) -> None:
    speech = parser.add_mutually_exclusive_group()
    speech.add_argument("--transcript", help="what is said: an .srt, .vtt or .txt file, or the words themselves")
    speech.add_argument("--no-speech", action="store_true", help="use only the picture (default: subtitles or Whisper)")


def read_transcript(args: argparse.Namespace) -> str | list[Cue] | bool:
    """The pipelines' `transcript` option."""
    if args.transcript is None:
        return not args.no_speech
    path = Path(args.transcript)
    if path.suffix.lower() in (".srt", ".vtt"):
        return read_subtitles(path.expanduser())
    if path.suffix.lower() == ".txt":
        return read_text(path.expanduser())
    return args.transcript


def add_index_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--index", type=Path, metavar="FOLDER", help="default: in the Hugging Face cache")


def read_schema(path: Path | None) -> dict[str, Any] | None:
    if path is None:
        return None
    schema = read_json_object(path)
    try:
        return checked_schema(schema)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def warn_if_cut(finish_reasons: Iterable[str | None]) -> None:
    if count := sum(reason == "length" for reason in finish_reasons):
        answers = "1 answer was" if count == 1 else f"{count:,} answers were"
        warnings.warn(f"{answers} cut at the token limit. Raise --max-new-tokens.", VideoWarning, stacklevel=1)


def add_video_options(parser: argparse.ArgumentParser) -> None:
    add_model_option(parser)
    parser.add_argument("--start", type=float, help="seconds")
    parser.add_argument("--end", type=float, help="seconds")
    parser.add_argument("--frame-rate", type=float, help="frames a second, of a folder of images (default: 24)")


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


def load_pipeline(task: str, model: str | None, dtype: str, device: torch.device | None = None, **options: Any) -> Any:
    model = model or DEFAULT_MODEL
    locate_checkpoint(model)
    return pipeline(task, model=model, dtype=dtype, device=device, **options)


@dataclass(frozen=True)
class ChosenModel:
    """The model that a command answers with, here or at `url`.

    Attributes:
        name: A Hub id, a folder or a name on the server. With None, the default model or the server's only one.
    """

    name: str | None
    dtype: str = "auto"
    url: str | None = None
    concurrency: int = DEFAULT_CONCURRENCY

    @classmethod
    def of(cls, args: argparse.Namespace) -> Self:
        return cls(args.model, args.dtype, args.url, args.concurrency)

    def load(self, task: str, device: torch.device | None = None, **options: Any) -> Any:
        if self.url is not None:
            return remote_pipeline(task, self.url, self.name, concurrency=self.concurrency, **options)
        return load_pipeline(task, self.name, self.dtype, device, **options)

    def identity(self) -> str:
        """What a run records, so that another model never resumes it. It holds no key."""
        if self.url is not None:
            return self.load(QA).endpoint.name
        return f"{checkpoint_identity(self.name or DEFAULT_MODEL)} in {dtype_name(self.dtype)}"

    def public_name(self) -> str:
        """For a model card, which names no path or address."""
        if self.url is not None:
            return PurePath(self.load(QA).endpoint.model).name
        name = self.name or DEFAULT_MODEL
        return Path(name).name if Path(name).exists() else name


def result_lines(result: dict[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in result.items():
        if isinstance(value, dict):
            yield from [indent + name, *result_lines(value, indent + "  ")] if value else []
        else:
            yield f"{indent + name:<24} {value:.4f}" if isinstance(value, float) else f"{indent + name:<24} {value}"
