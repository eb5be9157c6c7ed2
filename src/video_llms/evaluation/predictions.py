"""A file of predictions, in JSON Lines or CSV, that grows as a run goes and survives a kill."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..files import written_whole

FORMAT_VERSION = 1
FIELDS = (
    *("row", "id", "video", "start", "end", "question", "choices", "type"),
    *("references", "prediction", "score", "error", "benchmark"),
)
TRACK_FIELDS = ("tracks", "true_tracks")  # in JSON Lines only
JSON_FIELDS = {"row", "start", "end", "choices", "references", "score"}  # in a CSV cell
# Spreadsheets run a cell that starts like this, unless an apostrophe comes first. Escaping that too is reversible.
LOOKS_LIKE_A_FORMULA = re.compile(r"['\t\r\n]|\s*[-=+@\uff0b\uff0d\uff1d\uff20]")

Prediction = dict[str, Any]


class PredictionsFile:
    """The predictions, and beside them `<name>.run.json`, which says what made them."""

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path)
        if self.path.suffix.lower() not in (".jsonl", ".csv"):
            raise ValueError(f"{self.path}: a predictions file must end in .jsonl or .csv.")
        self.is_csv = self.path.suffix.lower() == ".csv"
        self.settings_path = self.beside("run.json")

    def beside(self, suffix: str) -> Path:
        return self.path.with_name(f"{self.path.name}.{suffix}")

    def settings(self) -> dict[str, Any]:
        if not self.settings_path.exists():
            return {}
        settings = json.loads(self.settings_path.read_text(encoding="utf-8"))
        if settings["format_version"] > FORMAT_VERSION:
            raise ValueError(f"{self.path}: was written by a later video-llms. Upgrade to read it.")
        return settings

    def start(self, settings: dict[str, Any]) -> None:
        """Begin a run, or resume one with equal settings. Failed rows and a half-written last row are dropped."""
        settings = {"format_version": FORMAT_VERSION, **settings}
        if not (self.path.exists() and self.path.stat().st_size):
            self._replace(self.settings_path, [json.dumps(settings, indent=2)])
            self.rewrite([])
            return
        if not (previous := self.settings()):
            raise ValueError(
                f"{self.path}: exists, and has no {self.settings_path.name} to resume by. Use another file."
            )
        if changed := [name for name in settings if previous.get(name) != settings[name]]:
            raise ValueError(
                f"{self.path}: was made with a different {' and '.join(changed)}. Use another file, or delete it."
            )
        # The benchmark is a CSV row's last cell, so a cut there leaves a row that can be parsed.
        self.rewrite(it for it in self if not it["error"] and it["benchmark"] == settings.get("benchmark"))

    def append(self, predictions: Iterable[Prediction]) -> None:
        with self.path.open("a", encoding="utf-8", newline="") as file:
            file.write("".join(map(self._line, predictions)))

    def rewrite(self, predictions: Iterable[Prediction]) -> None:
        header = [",".join(FIELDS) + "\r\n"] * self.is_csv
        self._replace(self.path, (line for lines in (header, map(self._line, predictions)) for line in lines))

    def sort(self) -> None:
        """Into the table's order, holding only each row's place in memory."""
        places = sorted((prediction["row"], offset) for offset, prediction in self._scan())
        with self.path.open("rb") as file:
            self.rewrite(self._parse(next(self._entries(file, offset))[1]) for _, offset in places)

    def delete(self) -> None:
        self.path.unlink()
        self.settings_path.unlink()

    def __iter__(self) -> Iterator[Prediction]:
        return (prediction for _, prediction in self._scan())

    def _scan(self) -> Iterator[tuple[int, Prediction]]:
        with self.path.open("rb") as file:
            for number, (offset, entry) in enumerate(self._entries(file, 0), 1):
                try:
                    if self.is_csv and number == 1:
                        if entry.decode("utf-8-sig").strip() != ",".join(FIELDS):
                            raise ValueError("the header is not that of a predictions file")
                    elif entry.replace(b",", b"").strip():
                        yield offset, self._parse(entry)
                except (ValueError, KeyError, TypeError) as error:
                    if entry.endswith(b"\n"):  # otherwise, a kill cut it short
                        raise ValueError(f"{self.path}: row {number} is not a prediction ({error}).") from None

    def _entries(self, file: io.BufferedReader, offset: int) -> Iterator[tuple[int, bytes]]:
        """Each row's offset and bytes. A CSV row goes on while a quote is open."""
        file.seek(offset)
        entry = b""
        for line in file:
            entry += line
            if not self.is_csv or entry.count(b'"') % 2 == 0:
                yield offset, entry
                offset, entry = offset + len(entry), b""

    def _parse(self, entry: bytes) -> Prediction:
        if not self.is_csv:
            record = json.loads(entry)
            return {**dict.fromkeys(FIELDS), **record, "row": int(record["row"])}
        cells = dict(zip(FIELDS, next(csv.reader([entry.decode()])), strict=True))
        record = {name: _from_cell(name, cell) for name, cell in cells.items()}
        return record if record["error"] else record | {"prediction": record["prediction"] or ""}

    def _line(self, prediction: Prediction) -> str:
        if not self.is_csv:
            known = {name: prediction[name] for name in (*FIELDS, *TRACK_FIELDS) if prediction.get(name) is not None}
            return json.dumps(known, ensure_ascii=False) + "\n"
        line = io.StringIO()
        csv.writer(line).writerow(_to_cell(name, prediction.get(name)) for name in FIELDS)
        return line.getvalue()

    def _replace(self, path: Path, lines: Iterable[str]) -> None:
        with written_whole(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            file.writelines(lines)


def _to_cell(name: str, value: Any) -> str:
    if value is None:
        return ""
    if name in JSON_FIELDS:
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if LOOKS_LIKE_A_FORMULA.match(value) else value


def _from_cell(name: str, cell: str) -> Any:
    if not cell:
        return None
    return json.loads(cell) if name in JSON_FIELDS else cell.removeprefix("'")
