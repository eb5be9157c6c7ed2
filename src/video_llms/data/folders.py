"""The videos in a folder, and the labels that its subfolders give them."""

import mimetypes
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..feedback import VideoWarning
from ..media import VideoError, is_frame_folder, video_duration
from ..media.file_names import VIDEO_SUFFIXES, in_natural_order
from ..media.stills import STILL_OR_ANIMATED_SUFFIXES, STILL_SUFFIXES, frames_in_folder, is_still_image
from .errors import TableError
from .records import SUFFIXES, Record, read_records

# Files that are often found beside videos: notes, features, unfinished downloads, and cameras' low-resolution proxies.
OTHER_SUFFIXES = frozenset(
    ".aae .arrow .ass .bak .bup .crdownload .db .h5 .ifo .ini .json .jsonl .lock .log .lrf .lrv .ndjson .npy .npz "
    ".parquet .part .pkl .pt .pth .safetensors .srt .ssa .thm .tmp .vtt .xml .xmp .yaml .yml .zip".split()
)
IMAGE_SUFFIXES = (STILL_SUFFIXES | STILL_OR_ANIMATED_SUFFIXES) - VIDEO_SUFFIXES
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(("validation", "valid", "val", "dev"), "validation")
DATE = re.compile(r"(19|20)\d\d([-_. ]?\d\d){0,2}")
PREVIEW_FOLDER = re.compile(r"_?(thumb|thumbnail|poster|preview|cover)s?|@eadir", re.IGNORECASE)


def find_videos(folder: str | os.PathLike) -> list[Path]:
    """Every video under a folder, at any depth, in natural order: `2.mp4` comes before `10.mp4`.

    A file with an unknown suffix is opened to find out. A folder of numbered images is one video, unless there are
    video files as well. Other folders of images are left out with a warning.

    Raises:
        TableError: The folder does not exist, or a part of it cannot be listed.
    """
    folder = Path(folder).expanduser()
    return _find_videos(folder, list(walk(folder)), refuse_doubtful=False)


def read_folder(folder: Path, split: str | None, needs_labels: bool) -> Iterator[tuple[Path, Iterator[Record]]]:
    """A `videofolder`: its `metadata` files if it has any, or else its videos, labelled by their subfolders.

    Gives each file that holds records, or the folder itself, with those records.
    """
    folder = _split_folder(folder, split)
    return read_files(folder, list(walk(folder)), needs_labels)


def read_files(folder: Path, files: Sequence[Path], needs_labels: bool) -> Iterator[tuple[Path, Iterator[Record]]]:
    """As `read_folder`, for only these files under the folder."""
    metadata = list(filter(is_metadata, files))
    metadata_folders = {path.parent for path in metadata}
    if len(metadata_folders) < len(metadata):
        raise TableError(f"{folder}: has two metadata files in one folder; pass the one to use.")
    for path in metadata:
        yield path, read_records(path)
    if not metadata:
        videos = _find_videos(folder, files, refuse_doubtful=needs_labels)
        yield folder, _labelled_records(folder, videos, needs_labels)


def walk(folder: Path) -> Iterator[Path]:
    """The files under `folder`, in order. Hidden ones, such as the `._` files that macOS leaves, are skipped."""

    def refuse(error: OSError) -> None:
        raise TableError(f"{error.filename}: cannot be listed ({error.strerror}).")

    visited = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in visited:  # a symbolic link has led back here
            folders.clear()
            continue
        visited.add(real_path)
        # Only root may list lost+found, which the top of every Linux disk has.
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "lost+found")
        for name in sorted(files):
            if not name.startswith("."):
                yield Path(parent, name)


def is_metadata(path: Path) -> bool:
    return path.stem.lower() == "metadata" and path.suffix.lower() in SUFFIXES


def _split_folder(folder: Path, split: str | None) -> Path:
    """The subfolder that holds a split, or the folder itself if it is not divided into splits."""
    splits = {SPLIT_NAMES[path.name.lower()]: path for path in folder.iterdir() if path.name.lower() in SPLIT_NAMES}
    if not split and len(splits) < 2:
        return folder
    name = SPLIT_NAMES.get(split or "")
    if name is None or name not in splits:
        raise TableError(f"{folder}: name one of its splits ({', '.join(sorted(splits)) or 'it has none'}).")
    return splits[name]


def _find_videos(folder: Path, files: Sequence[Path], refuse_doubtful: bool) -> list[Path]:
    image_folders = {path.parent for path in files if path.suffix.lower() in IMAGE_SUFFIXES}
    frame_folders = set(filter(is_frame_folder, image_folders))
    # The images of a frame folder need not be opened one by one to see whether they are animated.
    candidates = [
        path for path in files if path.parent not in frame_folders or path.suffix.lower() not in IMAGE_SUFFIXES
    ]
    videos = list(filter(_is_video_file, candidates))

    video_names = {path.stem for path in videos} | {path.name for path in videos}
    doubtful = []
    for path in sorted(frame_folders):
        frames = frames_in_folder(path)
        if _holds_previews(path, frames, video_names):
            continue
        # Beside video files, numbered images could as well be a camera's photos.
        if _are_numbered(frames) and not video_names:
            videos.append(path)
        else:
            doubtful.append(path)

    if doubtful:
        more = f" and {len(doubtful) - 1:,} more folders" if len(doubtful) > 1 else ""
        cause = f"{doubtful[0]}{more}: cannot tell whether the images are the frames of a clip"
        if refuse_doubtful:
            raise TableError(f"{cause}. Move them out of {folder}, or list the clips in a table.")
        warnings.warn(f"{cause}, so they are left out. To use them, list them in a table.", VideoWarning, stacklevel=3)
    return in_natural_order(videos)


def _is_video_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        return True
    if suffix in IMAGE_SUFFIXES:
        return not is_still_image(path)
    media_type = mimetypes.guess_file_type(path)[0] or ""
    # These three suffixes are registered as audio or images, but can hold video.
    is_other_media = media_type.startswith(("text/", "image/", "audio/")) and suffix not in (".ogg", ".mod", ".apng")
    if suffix in OTHER_SUFFIXES or is_other_media:
        return False
    try:
        video_duration(path)
    except VideoError:
        # A broken file that is named as a video is listed, so that reading it reports the fault.
        return media_type.startswith("video/")
    return True


def _holds_previews(folder: Path, frames: Sequence[Path], video_names: set[str]) -> bool:
    """Whether a folder holds thumbnails of video files, or the frames of one, and so is not another clip."""
    if not video_names:
        return False
    if PREVIEW_FOLDER.fullmatch(folder.name) or folder.name.removesuffix("_frames") in video_names:
        return True
    return not _are_numbered(frames) and all(frame.stem in video_names for frame in frames)


def _are_numbered(frames: Sequence[Path]) -> bool:
    """Whether the names differ only in their numbers, as those of extracted frames do."""
    patterns = {re.sub(r"\d+(\.\d+)?", "0", frame.stem) for frame in frames}
    return len(patterns) == 1 and "0" in patterns.pop()


def _labelled_records(folder: Path, videos: Sequence[Path], needs_labels: bool) -> Iterator[Record]:
    subfolders = [video.relative_to(folder).parts[:-1] for video in videos]
    levels = _label_levels(subfolders)
    if len(levels) > 1 and needs_labels:
        example = Path(*max(subfolders, key=len))
        raise TableError(
            f"{folder}: cannot tell which folder of {str(example)!r} is the label. Pass a folder that has one "
            "subfolder for each label, or list the videos in a table."
        )

    for video, names in zip(videos, subfolders, strict=True):
        cells: list[tuple[str, str | None]] = [("video", str(video.absolute()))]
        if len(levels) == 1:
            (level,) = levels
            label = names[level] if level < len(names) else None
            cells.append(("label", label))
        yield str(video.relative_to(folder)), cells


def _label_levels(subfolders: Sequence[tuple[str, ...]]) -> list[int]:
    """The depths at which the folders' names could be the labels."""
    depth = max(map(len, subfolders), default=0)
    levels = list(range(depth))
    worded_levels = []
    varying_levels = []
    for level in levels:
        names = {path[level] for path in subfolders if level < len(path)}
        if not all(map(_is_date_or_split, names)):
            worded_levels.append(level)
        if len(names) > 1:
            varying_levels.append(level)

    # A label must differ between videos. Dates and splits are taken as labels only if there is no other candidate.
    best_levels = [level for level in worded_levels if level in varying_levels]
    return best_levels or worded_levels or varying_levels or levels


def _is_date_or_split(name: str) -> bool:
    return bool(DATE.fullmatch(name)) or name.lower() in SPLIT_NAMES
