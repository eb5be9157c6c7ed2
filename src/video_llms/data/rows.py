"""Read and group the rows of a table, in the same way for training and for evaluation."""

import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

import xxhash
lazy from datasets import Dataset, List, Video

from ..defaults import MAX_BROKEN_SHARE as MAX_BROKEN_SHARE
from ..media.sources import is_url, public_url
from .errors import TableError
from .in_memory import standard_row
from .tracks import track_labels

# A list is needed for rows whose videos are frames in memory.
type Table = Dataset | list[dict[str, Any]]

ROWS_PER_READ = 64  # few enough that rows which hold whole videos fit in memory
LABEL_QUESTION = "What is happening?"


@dataclass(frozen=True)
class Segment:
    """A video, or the part of it between two times."""

    video: Any
    start: float | None = None
    end: float | None = None

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Segment:
        return cls(row["video"], row.get("start"), row.get("end"))

    @property
    def window(self) -> dict[str, Any]:
        return {"start": self.start, "end": self.end}

    @property
    def name(self) -> str:
        """A name for messages and results. It holds no password, and differs between different videos."""
        key = self._video_key
        if isinstance(key, int):
            return f"the video in memory at {key:#x}"
        if isinstance(key, tuple):
            digest = xxhash.xxh3_64_hexdigest(ascii(key).encode())
            return f"{len(key):,} frames from {Segment(key[0]).name}#{digest}"

        name: Any = key
        if isinstance(self.video, Mapping):
            name = self.video.get("path") or ""
        if isinstance(key, bytes):
            path = name if isinstance(name, str) else ""
            return f"{path}#{key.hex()[:16]}"
        if is_url(name) and name != public_url(name):
            return f"{public_url(name)}#{xxhash.xxh3_64_hexdigest(name.encode())}"
        return str(name)

    @property
    def key(self) -> tuple[Hashable, float | None, float | None]:
        """Equal for rows on the same segment. The video is not opened."""
        return self._video_key, self.start, self.end

    @property
    def _video_key(self) -> str | bytes | tuple[str, ...] | int:
        """A path, a digest of the bytes, the paths of the frames, or the id of an object in memory."""
        video = self.video
        if isinstance(video, Mapping):
            video = video.get("bytes") or video.get("path")
        if isinstance(video, bytes):
            return xxhash.xxh3_128_digest(video)
        if isinstance(video, str | PathLike):
            return fspath(video)
        if isinstance(video, list | tuple) and video and all(isinstance(frame, str | PathLike) for frame in video):
            return tuple(map(fspath, video))
        return id(video)


def undecoded(table: Any) -> Any:
    """The table, with paths or bytes in place of the decoder that a `datasets.Video` column opens for every row."""
    if not hasattr(table, "cast_column"):
        return table

    for column, feature in (table.features or {}).items():
        if isinstance(feature, Video) and feature.decode:
            table = table.cast_column(column, Video(decode=False))
        elif isinstance(feature, List) and isinstance(feature.feature, Video) and feature.feature.decode:
            table = table.cast_column(column, List(Video(decode=False)))
    return table


def select_rows(table: Table, indices: Sequence[int]) -> list[dict[str, Any]]:
    """These rows, with the columns of `load_table` whether or not the table came from it."""
    rows = _stored_rows(table, indices)
    return [_standard_row(row, index) for index, row in zip(indices, rows, strict=True)]


def iterate_rows(table: Table) -> Iterator[dict[str, Any]]:
    """All the rows, as `select_rows` gives them. The table may be a stream."""
    for index, row in enumerate(iterate_stored_rows(table)):
        yield _standard_row(row, index)


def iterate_stored_rows(table: Table) -> Iterator[dict[str, Any]]:
    """All the rows, with the table's own columns."""
    table = undecoded(table)
    if is_stream(table):
        for row in table:
            yield from _with_class_names(table, [row])
        return
    for first in range(0, len(table), ROWS_PER_READ):
        yield from _stored_rows(table, range(first, min(first + ROWS_PER_READ, len(table))))


def _stored_rows(table: Table, indices: Sequence[int]) -> list[dict[str, Any]]:
    if isinstance(table, list):
        return [table[index] for index in indices]
    columns = table[indices]
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return _with_class_names(table, rows)


def _with_class_names(table: Any, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Replace the ids in each `ClassLabel` column, or list of them, by their names. The id -1 becomes None."""
    features = getattr(table, "features", None) or {}
    for column, feature in features.items():
        item_feature = getattr(feature, "feature", feature)  # a list's items, or the feature itself
        names = getattr(item_feature, "names", None)
        if names is None:
            continue
        name_by_id = dict(enumerate(names))
        for row in rows:
            ids = row[column].tolist() if hasattr(row[column], "tolist") else row[column]
            if isinstance(ids, list):
                row[column] = [name_by_id.get(class_id) for class_id in ids]
            else:
                row[column] = name_by_id.get(ids)
    return rows


def _standard_row(row: dict[str, Any], index: int) -> dict[str, Any]:
    if not isinstance(row, Mapping):
        raise TableError(f"Row {index + 1}: must be a dict, got a {type(row).__name__}.")
    try:
        return standard_row(row)
    except TableError as error:
        raise TableError(f"Row {index + 1}: {error}.") from None


def group_by_segment(table: Table, limit: int = sys.maxsize) -> list[list[int]]:
    """The indices of the rows on each segment, in order of first appearance, and at most `limit` to a group."""
    groups = defaultdict(list)
    for index, row in enumerate(iterate_rows(table)):
        groups[Segment.of(row).key].append(index)
    limited_groups = []
    for indices in groups.values():
        for first in range(0, len(indices), limit):
            limited_groups.append(indices[first : first + limit])
    return limited_groups


def question_and_references(row: Mapping[str, Any]) -> tuple[str | None, list[str]]:
    """A row's question, which is None for a caption, and its right responses, which may be none."""
    if row.get("question") is not None:
        question = row["question"]
        references = row.get("answer") or track_labels(row.get("tracks"))
    elif row.get("label") is not None:
        question = LABEL_QUESTION
        references = row["label"]
    else:
        question = None
        references = row.get("caption")
    if isinstance(references, str):
        return question, [references]
    return question, list(references or ())


def table_digest(table: Table) -> str:
    """A digest of a table's cells. Videos count by their paths, and are not read."""
    digest = xxhash.xxh3_128()
    for row in iterate_rows(table):
        digest.update(ascii(row | {"video": Segment.of(row).key}).encode())
    return digest.hexdigest()


def is_stream(table: object) -> bool:
    """Whether its rows can only be read in order."""
    return table is not None and not hasattr(table, "__len__")
