"""Recognise video files by their suffixes, and sort files by the numbers in their names."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from pathlib import Path

VIDEO_SUFFIXES = frozenset(
    ".264 .265 .3g2 .3gp .3gpp .amv .asf .av1 .avi .dav .dif .divx .dv .f4v .flv .gif .h264 .h265 .hevc .ivf .m1v "
    ".m2t .m2ts .m2v .m4v .mjpeg .mjpg .mk3d .mkv .mov .mp4 .mpe .mpeg .mpg .mpv .mts .mxf .nut .ogm .ogv .qt .rm "
    ".rmvb .tod .ts .vob .vro .webm .wmv .wtv .y4m".split()
)


def has_video_suffix(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def in_natural_order(paths: Iterable[Path], decimals: bool = False) -> list[Path]:
    """`2.jpg` comes before `10.jpg`. With `decimals`, `0.25.jpg` comes before `0.5.jpg`."""
    number = re.compile(r"(\d+(?:\.\d+)?)" if decimals else r"(\d+)")

    def name_key(name: str) -> list[str | Decimal]:
        # Splitting on a group gives text and numbers in turn.
        pieces = number.split(name.casefold())
        return [Decimal(piece) if index % 2 else piece for index, piece in enumerate(pieces)]

    cached_name_key = cache(name_key)  # thousands of files share their folders' names

    def path_key(path: Path) -> tuple[list[list[str | Decimal]], Path]:
        folder_keys = [cached_name_key(folder) for folder in path.parts[:-1]]
        return [*folder_keys, name_key(path.stem)], path

    return sorted(paths, key=path_key)
