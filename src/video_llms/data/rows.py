"""What a row of a table means, to training and to evaluation alike."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

import xxhash

from ..media.sources import is_url, public_url

if TYPE_CHECKING:
    from datasets import Dataset

LABEL_QUESTION = "What is happening?"


@dataclass(frozen=True)
class Segment:
    """A video, or the part of it between two times."""

    video: Any
    start: float | None = None
    end: float | None = None

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Segment":
        return cls(row["video"], row.get("start"), row.get("end"))

    @property
    def window(self) -> dict[str, Any]:
        return {"start": self.start, "end": self.end}

    @property
    def name(self) -> str:
        """Safe to print, and different for different videos."""
        video, key = self.video, self.key[0]
        name: Any = (video.get("path") or "") if isinstance(video, Mapping) else key
        if isinstance(key, bytes):
            return f"{name if isinstance(name, str) else ''}#{key.hex()[:16]}"
        if is_url(name) and name != public_url(name):
            return f"{public_url(name)}#{xxhash.xxh3_64_hexdigest(name.encode())}"
        return str(name)

    @property
    def key(self) -> tuple[Hashable, float | None, float | None]:
        """Equal for rows on the same segment, found without opening it."""
        video = self.video
        if isinstance(video, Mapping):
            video = video.get("bytes") or video.get("path")
        if isinstance(video, bytes):
            return xxhash.xxh3_128_digest(video), self.start, self.end
        return fspath(video) if isinstance(video, str | PathLike) else id(video), self.start, self.end


def undecoded(table: "Dataset") -> "Dataset":
    """The table, with paths or bytes in place of the decoder that a `datasets.Video` column opens for every row."""
    from datasets import Video

    for column, feature in (table.features or {}).items():
        if isinstance(feature, Video) and feature.decode:
            table = table.cast_column(column, Video(decode=False))
    return table


def iterate_rows(table: "Dataset") -> Iterator[dict[str, Any]]:
    for columns in undecoded(table).iter(batch_size=64):
        yield from as_rows(columns)


def as_rows(columns: Mapping[str, list]) -> list[dict[str, Any]]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def group_by_segment(table: "Dataset") -> list[list[int]]:
    """The indices of the rows on each segment, in order of first appearance."""
    groups = defaultdict(list)
    columns = [name for name in ("video", "start", "end") if name in table.column_names]
    for index, row in enumerate(iterate_rows(table.select_columns(columns))):
        groups[Segment.of(row).key].append(index)
    return list(groups.values())


def question_and_references(row: Mapping[str, Any]) -> tuple[str | None, list[str]]:
    """What to ask (None, for a caption), and the right responses, if the row has any."""
    if row.get("question") is not None:
        question, references = row["question"], row.get("answer")
    elif row.get("label") is not None:
        question, references = LABEL_QUESTION, row["label"]
    else:
        question, references = None, row.get("caption")
    return question, [references] if isinstance(references, str) else list(references or ())


def training_pairs(row: Mapping[str, Any]) -> list[tuple[str | None, str]]:
    question, references = question_and_references(row)
    if not references:
        raise ValueError("There is no answer, caption or label to learn from.")
    return [(question, reference) for reference in references]
