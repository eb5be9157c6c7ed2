"""`video-llms index`."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..defaults import DEFAULT_ENCODER
from .common import add_command, add_index_option
lazy from ..data.digests import file_digest
lazy from ..inference import Stretch
lazy from ..pipelines.search import videos_in
lazy from ..search import IndexStore, VideoIndex
lazy from ..search.wording import clock


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "index", index, "add clips/")
    parser.add_argument("action", choices=["add", "list", "clear"])
    parser.add_argument("paths", nargs="*", metavar="path", help="videos or folders (clear: by default, everything)")
    parser.add_argument("--no-speech", action="store_true", help="add only the picture")
    parser.add_argument("--model", default=DEFAULT_ENCODER, help="a dual encoder (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="list {name, duration, indexed_seconds, bytes}")
    add_index_option(parser)


def index(args: argparse.Namespace) -> None:
    """Index videos ahead of a search, list those that are indexed, or forget them."""
    store = IndexStore(args.index)
    if args.action == "add":
        _add(args)
    elif args.action == "list":
        _list(store, args)
    elif args.paths:
        print(f"Forgot {_forget(store, [Path(path).expanduser().absolute() for path in args.paths]):,} of its videos.")
    else:
        store.clear()
        print(f"Cleared {store.path}.")


def _add(args: argparse.Namespace) -> None:
    videos = videos_in(args.paths)
    video_index = VideoIndex(args.index, args.model)
    collection = video_index.collection(list(map(Stretch, videos)), not args.no_speech, skip_broken=len(videos) > 1)
    print(f"Indexed {len(collection.videos):,} of {len(videos):,} in {video_index.store.path}.")


def _list(store: IndexStore, args: argparse.Namespace) -> None:
    if args.paths:
        raise ValueError("index list takes no path. Name the index's folder with --index.")
    videos = store.videos()
    if args.json:
        print(json.dumps(list(map(asdict, videos))))
        return
    for video in videos:
        unfinished = f"  ({clock(video.indexed_seconds)} indexed)" if video.indexed_seconds < video.duration else ""
        print(f"{clock(video.duration):>8}  {video.bytes / 2**20:6.1f} MiB  {video.name}{unfinished}")
    print(f"{len(videos):,} in {store.path}")


def _forget(store: IndexStore, paths: list[Path]) -> int:
    """By name, which finds videos that have since been deleted, and by content, which finds those that were moved."""
    names = [video.name for video in store.videos() if any(map(Path(video.name).is_relative_to, paths))]
    files = [video for path in paths if path.exists() for video in map(Path, videos_in(path)) if video.is_file()]
    return store.remove([file_digest(file) for file in files], names)
