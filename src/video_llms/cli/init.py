"""`video-llms init`, and how the training commands come by their model."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

lazy import torch
lazy from transformers import AutoConfig, AutoProcessor, set_seed
lazy from transformers.utils import ADAPTER_CONFIG_NAME

from ..files import folder_written_whole, read_json_object
from .architectures import architecture_names, part_names
from .common import add_command, positive
lazy from ..checkpoints import CONFIG_NAMES, check_is_free, is_adapter, locate_checkpoint
lazy from ..models import ARCHITECTURES
lazy from ..models.base import VideoConfig
lazy from ..models.quantization import four_bit_options
lazy from ..pipelines.loading import VideoModelLoader

DEFAULT_PRESET = "small"
PARTS = part_names()


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "init", init, "resnet-vllm --preset tiny --output my-model")
    parser.add_argument("architecture", choices=architecture_names())
    add_model_options(parser)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", choices=["tiny", "small", "paper"], help="default: a saved model's own, else small")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--num-frames", type=positive, help="from each video (default: the model's own)")
    parser.add_argument("--seed", type=int, default=42)
    parts = parser.add_argument_group("parts", "A Hub id or folder, in place of the preset's.")
    for part in PARTS:
        parts.add_argument(_flag(part), metavar="MODEL")


def init(args: argparse.Namespace) -> None:
    """Save a new, untrained model."""
    check_is_free(args.output)
    model, processor = build_or_load(args, ())
    with folder_written_whole(args.output, last=CONFIG_NAMES) as partial:
        processor.save_pretrained(partial)
        model.save_pretrained(partial)
    print(args.output)


def build_or_load(
    args: argparse.Namespace, texts: Iterable[str], dtype: torch.dtype | None = None, four_bit: bool = False
) -> tuple[Any, Any]:
    """A new model of the named architecture, or a saved one. A saved adapter is merged into its base.

    Args:
        texts: What to fit a new tokenizer to.
        dtype: The precision of a Hub model, and of a new model's language model if that can be large. All else is fp32,
            which is also the default.
        four_bit: Quantise the layers that get low-rank adapters.
    """
    set_seed(args.seed)
    dtype = dtype or torch.float32
    parts = {part: getattr(args, part) for part in PARTS if getattr(args, part)}
    if args.architecture in ARCHITECTURES:
        if four_bit:
            raise ValueError("--qlora is for a saved model or a Hub model. Save a new one first, with video-llms init.")
        return _build(args, parts, texts, dtype)
    if parts:
        raise ValueError(f"{_flag(min(parts))} is for a new model, not a saved one.")
    return _load(args, dtype, four_bit)


def _build(
    args: argparse.Namespace, parts: dict[str, str], texts: Iterable[str], dtype: torch.dtype
) -> tuple[Any, Any]:
    name = args.architecture
    architecture = ARCHITECTURES[name]
    if unknown := parts.keys() - architecture.parts:
        raise ValueError(f"{name} takes {', '.join(map(_flag, architecture.parts))}, not {_flag(min(unknown))}.")

    overrides: dict[str, Any] = dict(parts)
    if args.num_frames:
        if not architecture.takes_num_frames:
            raise ValueError(f"{name} does not take --num-frames.")
        overrides["num_frames"] = args.num_frames
    if architecture.takes_language_dtype:
        overrides["language_dtype"] = dtype
    return architecture.build(args.preset or DEFAULT_PRESET, texts=texts, **overrides)


def _load(args: argparse.Namespace, dtype: torch.dtype, four_bit: bool) -> tuple[Any, Any]:
    name = args.architecture
    locate_checkpoint(name)
    if Path(name).is_dir():
        name = str(Path(name).absolute())  # an adapter finds its base by this name, from wherever it is used
    if four_bit and is_adapter(name):
        raise ValueError(f"{name}: is an adapter, and --qlora needs a whole model. Train the adapter with --merge.")

    is_ours = is_our_model(name)
    if args.num_frames and is_ours:
        raise ValueError("--num-frames is for a new model or a Hub model. A saved one of ours keeps its own.")
    options = four_bit_options(name, dtype) if four_bit else {}
    # The parts that we add train whole, and must not be rounded first.
    model = VideoModelLoader.from_pretrained(name, dtype=torch.float32 if is_ours else dtype, **options)
    return model, AutoProcessor.from_pretrained(name)


def is_our_model(name: str) -> bool:
    """Whether a name is that of one of our architectures, of a saved one, or of an adapter for one."""
    if name in ARCHITECTURES:
        return True
    if is_adapter(name):
        return is_our_model(read_json_object(locate_checkpoint(name) / ADAPTER_CONFIG_NAME)["base_model_name_or_path"])
    return isinstance(AutoConfig.from_pretrained(name), VideoConfig)


def _flag(part: str) -> str:
    return f"--{part.replace('_', '-')}"
