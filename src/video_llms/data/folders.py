"""Folders of videos."""

import os
from collections.abc import Iterator
from pathlib import Path

from .columns import TableError
from .records import SUFFIXES, Record, read_records

VIDEO_SUFFIXES = frozenset(
    ".3gp .asf .avi .flv .gif .h264 .hevc .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .webm .wmv".split()
)
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(("validation", "valid", "val", "dev"), "validation")


def walk(folder: Path) -> Iterator[Path]:
    """The files under `folder`, in order. Hidden ones, such as the `._` files that macOS leaves, are passed over."""
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in visited else sorted(name for name in folders if not name.startswith("."))
        if real not in visited:
            yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        visited.add(real)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def read_folder(folder: Path, split: str | None, use_metadata: bool = True) -> Iterator[tuple[Path, Iterator[Record]]]:
    """A `videofolder`: its `metadata` files if it has any, or else its videos, labelled by their subfolders.

    Gives each file that holds records, or the folder itself, with those records.
    """
    splits = {SPLIT_NAMES[path.name.lower()]: path for path in folder.iterdir() if path.name.lower() in SPLIT_NAMES}
    if use_metadata and (split or len(splits) > 1):
        if SPLIT_NAMES.get(split or "") not in splits:
            raise TableError(f"{folder}: name one of its splits ({', '.join(sorted(splits)) or 'it has none'}).")
        folder = splits[SPLIT_NAMES[split or ""]]

    files = list(walk(folder))
    metadata = [path for path in files if path.stem.lower() == "metadata" and path.suffix.lower() in SUFFIXES]
    if use_metadata and metadata:
        if len({path.parent for path in metadata}) < len(metadata):
            raise TableError(f"{folder}: has two metadata files in one folder; pass the one to use.")
        yield from ((path, read_records(path)) for path in metadata)
        return

    videos = list(filter(is_video, files))
    has_labels = use_metadata and any(path.parent != folder for path in videos)
    yield (
        folder,
        (
            (
                str(path.relative_to(folder)),
                [("video", str(path.absolute())), *[("label", _label(path, folder))] * has_labels],
            )
            for path in videos
        ),
    )


def _label(video: Path, folder: Path) -> str | None:
    return None if video.parent == folder else video.parent.name
