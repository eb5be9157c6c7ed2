"""`load_benchmark`: read a benchmark's original files into a table with the same columns as `load_table` gives."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from datasets import Dataset

from ..feedback import VideoWarning
from .benchmark_files import BenchmarkFolder
from .benchmark_formats import BENCHMARKS, Benchmark
from .choice_benchmarks import PROTOCOL_COLUMNS
from .errors import TableError
from .folders import SPLIT_NAMES
from .tables import build_table

MISSING_VIDEO = "whose video is missing"
TEXT_COLUMNS = ("question", "answer", "caption")
EMPTY_TEXT = "whose question, answer or caption is empty"


def find_benchmark(name: str) -> Benchmark:
    """Letter case, hyphens and underscores are ignored, so `VideoMME` is `video-mme`."""
    plain_name = name.lower().replace("-", "").replace("_", "")
    for benchmark in BENCHMARKS.values():
        if benchmark.name.replace("-", "") == plain_name:
            return benchmark
    raise TableError(f"Unknown benchmark {name!r}. Choose from {', '.join(BENCHMARKS)}.")


def load_benchmark(
    name: str, root: str | os.PathLike, split: str | None = None, *, keep_missing: bool = False
) -> Dataset:
    """Read a benchmark as its authors distribute it.

    Args:
        name: Such as `"msvd-qa"`.
        root: A folder with the annotation files and the videos, each at any depth.
        split: By default, the one that papers report.
        keep_missing: Keep the rows whose video is not there. By default they are left out, with a warning.
    """
    benchmark = find_benchmark(name)
    if split is None:
        split = next(iter(benchmark.splits))
    authors_split = benchmark.splits.get(SPLIT_NAMES.get(split, split))
    if authors_split is None:
        raise TableError(f"{name} has no split {split!r}. Choose from {', '.join(benchmark.splits)}.")
    folder = BenchmarkFolder(Path(root).expanduser().absolute())
    left_out: Counter[str] = Counter()

    def rows() -> Iterator[dict[str, Any]]:
        total = 0
        for row in benchmark.read(folder, authors_split):
            total += 1
            path = _find_video(folder, row["video"])
            if path is None and not keep_missing:
                left_out[MISSING_VIDEO] += 1
            elif "tracks" not in row and _has_empty_text(row):
                left_out[EMPTY_TEXT] += 1
            else:
                yield {**row, "video": str(path or _missing_path(folder, row["video"]))}
        if total and total == left_out[MISSING_VIDEO]:
            raise TableError(f"{root}: has none of the videos of {name}, such as {str(row['video'])!r}.")

    try:
        table = build_table(rows(), f"{root} ({name}, {split})", PROTOCOL_COLUMNS)
    except TableError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise TableError(
            f"{folder.last_file}: is not laid out as {name} is ({type(error).__name__}: {error})."
        ) from None
    for cause, count in left_out.items():
        warnings.warn(f"{name}: left out {count:,} rows {cause}, and kept {len(table):,}.", VideoWarning, stacklevel=2)
    return table


def _has_empty_text(row: dict[str, Any]) -> bool:
    return any(column in row and not row[column] for column in TEXT_COLUMNS)


def _find_video(folder: BenchmarkFolder, video: str | Path) -> Path | None:
    if isinstance(video, Path):
        return video if video.exists() else None
    return folder.video(video)


def _missing_path(folder: BenchmarkFolder, video: str | Path) -> Path:
    return video if isinstance(video, Path) else folder.root / f"{video}.mp4"
