"""Find the still images that make up a video."""

import mimetypes
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image

from .clip import VideoError
from .file_names import has_video_suffix, in_natural_order

STILL_SUFFIXES = {".bmp", ".heic", ".jfif", ".jp2", ".jpeg", ".jpg", ".pgm", ".ppm", ".tga", ".tif", ".tiff"}
STILL_OR_ANIMATED_SUFFIXES = {".avif", ".gif", ".png", ".webp"}


def is_still_image(path: str | os.PathLike) -> bool:
    """Whether the path names a picture. An animated GIF, PNG or WebP is a video instead."""
    path = Path(path)
    if path.suffix.lower() not in STILL_OR_ANIMATED_SUFFIXES:
        return path.suffix.lower() in STILL_SUFFIXES
    path = path.expanduser()
    if path.is_file():  # opening a named pipe would wait for ever
        with suppress(OSError, Image.DecompressionBombError), Image.open(path) as image:
            return not getattr(image, "is_animated", False)
    # The file is unreadable, which is reported when it is loaded. Until then, guess from the suffix.
    return path.suffix.lower() != ".gif"


def is_frame_folder(path: str | os.PathLike) -> bool:
    """Whether a folder is one video. It must hold still images, and neither videos nor subfolders."""
    folder = Path(path).expanduser()
    if not folder.is_dir():
        return False
    frames, videos = _list_folder(folder)
    if not frames or videos:
        return False
    return not any(entry.is_dir() for entry in _visible_entries(folder))


def frames_in_folder(folder: Path) -> tuple[Path, ...]:
    frames, videos = _list_folder(folder.expanduser())
    if videos:
        raise VideoError(f"{folder}: is a folder that holds videos, such as {videos[0].name}; pass one of them")
    if not frames:
        raise VideoError(f"{folder}: is a folder with no images to use as frames")
    return tuple(frames)


def frames_in_list(listed: Sequence[str | os.PathLike]) -> tuple[Path, ...]:
    """The paths in the order given. If they were sorted as text, `10.jpg` before `2.jpg`, they get natural order."""
    paths = [Path(path).expanduser() for path in listed]
    for path in paths:
        if not path.is_file():
            raise VideoError(f"{path}: No such image file")
        if _is_video(path):
            raise VideoError(f"{path}: is a video, but a list is read as the frames of one; pass one video at a time")
    is_one_folder = len({path.parent for path in paths}) == 1
    if is_one_folder and paths == sorted(paths):
        paths = _in_frame_order(paths)
    return tuple(paths)


def _list_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's still images, in natural order, and its videos."""
    frames, videos = [], []
    # Only the first file with each suffix is opened, because there may be thousands of frames.
    is_still_by_suffix: dict[str, bool] = {}
    for entry in sorted(_visible_entries(folder), key=lambda entry: entry.name):
        if entry.is_dir():
            continue
        path = Path(entry)
        suffix = path.suffix.lower()
        if suffix not in is_still_by_suffix:
            is_still_by_suffix[suffix] = is_still_image(path)
        if is_still_by_suffix[suffix]:
            frames.append(path)
        elif suffix in STILL_OR_ANIMATED_SUFFIXES or _is_video(path):
            videos.append(path)
    return _in_frame_order(frames), videos


def _visible_entries(folder: Path) -> list[os.DirEntry]:
    with os.scandir(folder) as entries:
        return [entry for entry in entries if not entry.name.startswith(".")]


def _is_video(path: Path) -> bool:
    if path.suffix.lower() in STILL_OR_ANIMATED_SUFFIXES:  # a GIF's name does not tell
        return False
    media_type, _ = mimetypes.guess_file_type(path)
    return has_video_suffix(path) or (media_type or "").startswith("video/")


def _in_frame_order(paths: list[Path]) -> list[Path]:
    """Natural order, for frames that may be named by their times, such as `0.25.jpg`."""
    # The point is a decimal point only if the number before it varies. In `cam1.2.jpg` and `cam1.10.jpg`, it is not.
    whole_parts = {tuple(re.findall(r"(\d+)\.\d", path.stem)) for path in paths}
    return in_natural_order(paths, decimals=len(whole_parts) > 1)
