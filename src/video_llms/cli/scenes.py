"""`video-llms scenes`."""

import argparse
from pathlib import Path
from typing import Any

from ..defaults import SCENE_KINDS
from ..files import folder_written_whole
from .common import add_command, positive
lazy from ..checkpoints import check_is_free
lazy from ..data.scenes import write_scenes


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "scenes", scenes, "--output scenes")
    parser.add_argument("--output", type=Path, required=True, help="a new folder")
    parser.add_argument(
        "--clips", type=positive, default=2000, help="for training; validation and test get a tenth each"
    )
    parser.add_argument("--kind", choices=SCENE_KINDS, default="shapes", help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0)


def scenes(args: argparse.Namespace) -> None:
    """Render labelled clips to try training on."""
    held_out = max(args.clips // 10, 1)
    clips = {"train": args.clips, "validation": held_out, "test": held_out}
    check_is_free(args.output)
    with folder_written_whole(args.output) as partial:
        write_scenes(partial, clips, args.seed, args.kind)
    print(*(args.output / f"{split}.jsonl" for split in clips), sep="\n")
