"""A benchmark's folder, and the records in its files."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..media.file_names import has_video_suffix
from .cells import Cell, cell_structure, cell_text, whole_number
from .errors import TableError
from .folders import walk
from .records import read_records
from .times import read_times


class BenchmarkFolder:
    """Finds annotation files and videos by name, at any depth.

    Attributes:
        last_file: The file that was last asked for. An error about unexpected content names it.
    """

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise TableError(f"{root}: no such folder.")
        self.root = root
        self.last_file = root
        self._videos: dict[str, list[Path]] = defaultdict(list)
        self._others: dict[str, list[Path]] = defaultdict(list)
        self._frame_folders: dict[str, set[Path]] = defaultdict(set)
        for path in walk(root):
            if has_video_suffix(path):
                self._videos[path.stem].append(path)
            elif path.suffix.lower() == ".jpg":
                self._frame_folders[path.parent.name].add(path.parent)
            else:
                self._others[path.name].append(path)

    def video(self, name: str) -> Path | None:
        """The video with this stem. ActivityNet's are named by their YouTube id, with or without the prefix `v_`."""
        for stem in (name, f"v_{name}", name.removeprefix("v_")):
            if stem in self._videos:
                return self._videos[stem][0]
        return None

    def all_videos(self, stem: str) -> list[Path]:
        """Every video file, and then every folder of frames, that has this name."""
        return [*self._videos.get(stem, ()), *sorted(self._frame_folders.get(stem, ()))]

    def named(self, name: str) -> Path | None:
        """The first annotation file with exactly this name."""
        return self._others[name][0] if name in self._others else None

    def matching(self, pattern: str) -> list[Path]:
        """The annotation files whose names match a glob pattern, in any letter case."""
        names = [name for name in self._others if fnmatchcase(name.lower(), pattern.lower())]
        return [path for name in names for path in self._others[name]]

    def file(self, pattern: str) -> Path:
        """The one file that matches. It is an error if there are none, or several."""
        paths = self.matching(pattern)
        if len(paths) != 1:
            found = ", ".join(str(path.relative_to(self.root)) for path in paths) or "none"
            raise TableError(f"{self.root}: expected one file named {pattern}, found {found}.")
        self.last_file = paths[0]
        return paths[0]

    def text(self, pattern: str) -> str:
        try:
            return self.file(pattern).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise TableError(f"{self.last_file}: is not UTF-8 text. Save it as UTF-8.") from None

    def json(self, pattern: str) -> Any:
        try:
            return json.loads(self.text(pattern))
        except (json.JSONDecodeError, RecursionError) as error:
            raise TableError(f"{self.last_file}: is not valid JSON ({error}).") from None

    def records(self, pattern: str, key_field: str) -> Iterator[Annotation]:
        return read_annotations(self.file(pattern), key_field)


def read_annotations(path: Path, key_field: str) -> Iterator[Annotation]:
    """The records of a table or a JSON list, without empty ones. The header is the row that has `key_field`."""
    for where, cells in read_records(path, key_field):
        if any(str(value).strip() for _, value in cells if value is not None):
            yield Annotation(f"{path}: {where}", cells)


class Annotation:
    """One record. Field names match regardless of letter case and spacing. Errors name the file and the row."""

    def __init__(self, where: str, cells: Sequence[Cell]) -> None:
        self.where = where
        self._values: dict[str, list[Any]] = defaultdict(list)
        for header, value in cells:
            self._values[_field_key(header)].append(value)

    def error(self, cause: str) -> TableError:
        return TableError(f"{self.where}: {cause}.")

    def value(self, field: str) -> Any:
        values = self._values.get(_field_key(field), ())
        if len(values) != 1:
            raise self.error(f"has {len(values) or 'no'} fields named {field!r}")
        return values[0]

    def optional_text(self, field: str) -> str | None:
        """None if the field is empty, or absent."""
        if _field_key(field) not in self._values:
            return None
        return self.text_or_none(field)

    def text_or_none(self, field: str) -> str | None:
        """The field must be there, but may be empty."""
        value = self.value(field)
        with self._naming_the_row():
            return cell_text(value, field)

    def text(self, field: str) -> str:
        text = self.text_or_none(field)
        if text is None:
            raise self.error(f"{field!r} is empty")
        return text

    def texts(self, field: str) -> list[str]:
        value = self.value(field)
        with self._naming_the_row():
            items = cell_structure(value, field)
            if not isinstance(items, list) or not items:
                raise TableError(f"{field!r} must be a list, got {value!r:.60}")
            return [cell_text(item, field) or "" for item in items]

    def integer(self, field: str) -> int:
        text = self.text(field)
        with self._naming_the_row():
            return whole_number(text, field)

    def number(self, field: str) -> float:
        text = self.text(field)
        if not re.fullmatch(r"-?\d+(\.\d+)?", text):
            raise self.error(f"{field!r} must be a number, got {text!r:.40}")
        return float(text)

    def one_of[Key, Meaning](self, field: str, key: Key, meanings: Mapping[Key, Meaning]) -> Meaning:
        """Look up `key`, which was read from `field`, in `meanings`. An unknown key is an error in that field."""
        if key not in meanings:
            raise self.error(f"{field!r} must be one of {', '.join(map(str, meanings))}, got {key!r:.40}")
        return meanings[key]

    def times(self) -> dict[str, float | None]:
        """`start` and `end`, in seconds."""
        cells = [(field, self.text(field)) for field in ("start", "end")]
        with self._naming_the_row():
            return read_times(cells)

    @contextmanager
    def _naming_the_row(self) -> Iterator[None]:
        try:
            yield
        except TableError as error:
            raise self.error(str(error)) from None


@lru_cache(maxsize=1024)
def _field_key(header: str) -> str:
    """`Video ID` and `video_id` get the same key. `videoID` gets another, because Video-MME has both fields."""
    return re.sub(r"[\W_]+", " ", header.casefold()).strip()
