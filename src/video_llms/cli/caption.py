"""`video-llms caption`."""

import argparse
import csv
import io
import json
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ..feedback import VideoWarning, progress
from ..files import written_whole
from ..spreadsheets import json_cell
from ..tasks import CAPTIONING
from .common import (
    ChosenModel,
    add_answer_options,
    add_command,
    add_index_option,
    add_server_options,
    add_speech_options,
    add_video_options,
    check_new_file,
    positive,
    read_transcript,
    warn_if_cut,
)
lazy from ..data import Segment, find_videos
lazy from ..media import Cue, VideoError, format_captions, is_frame_folder, video_duration

SUBTITLE_SUFFIXES = (".vtt", ".srt")
SUFFIXES = (*SUBTITLE_SUFFIXES, ".json", ".jsonl", ".csv")
PIPELINE_OPTIONS = (
    *("start", "end", "frame_rate", "num_frames", "max_pixels"),
    *("num_beams", "max_new_tokens"),
)


@dataclass(frozen=True)
class CaptionRow:
    """A video or a window, and its caption or the reason why it has none."""

    video: str
    start: float | None = None
    end: float | None = None
    caption: str | None = None
    score: float | None = None
    finish_reason: str | None = None
    error: str | None = None

    def as_json(self) -> dict[str, Any]:
        values = asdict(self)
        if self.error:
            return {"video": self.video, "error": self.error}
        del values["error"]
        return values


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "caption", caption, "talk.mp4 --chapters --output chapters.vtt")
    parser.add_argument("videos", nargs="+", metavar="video", help="a path, an http(s) URL, or a folder of videos")
    add_video_options(parser)
    parts = parser.add_mutually_exclusive_group()
    parts.add_argument("--chapters", action="store_true", help="caption each scene, cut at shots")
    parts.add_argument("--every", type=float, metavar="SECONDS", help="caption each stretch of this length")
    parser.add_argument("--output", type=Path, metavar="FILE", help=f"a new file: {', '.join(SUFFIXES)}")
    add_speech_options(parser)
    add_index_option(parser)
    parser.add_argument("--num-beams", type=positive, help="the width of the search (default: the model's own)")
    parser.add_argument("--json", action="store_true", help="print a list of {video, start, end, caption, score, ...}")
    add_answer_options(parser)
    add_server_options(parser)


def caption(args: argparse.Namespace) -> None:
    """Caption videos or a folder of them, whole or in chapters."""
    suffix = ".json" if args.json else None
    if args.output:
        suffix = check_new_file(args.output, SUFFIXES)
    # Every video is checked before the model is downloaded.
    videos = [video for argument in args.videos for video in _checked_videos(argument, args)]
    if len(videos) > 1 and (args.transcript or suffix in SUBTITLE_SUFFIXES):
        raise ValueError("A transcript or a subtitle file is for one video.")
    if all(row.error for _, row in videos):
        raise ValueError(f"No video can be read. {videos[0][1].error}")

    rows = _reported(_captions(args, videos), args, total_seconds=sum(_seconds(row) for _, row in videos))
    if suffix:
        parts = _file_parts(rows, suffix)
    else:
        parts = (_line(row, len(videos) > 1, _in_parts(args)) for row in rows if not row.error)
    if args.output:
        with written_whole(args.output) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            file.writelines(parts)
        parts = [f"{args.output}\n"]
    for part in parts:
        print(part, end="", flush=True)


def _checked_videos(argument: str, args: argparse.Namespace) -> Iterator[tuple[str, CaptionRow]]:
    """Each video, with its row so far. A broken one that was named stops the command. One in a folder does not."""
    folder = Path(argument).expanduser()
    is_folder = folder.is_dir() and not is_frame_folder(folder)
    # Whole paths, so that the table can be kept anywhere.
    videos = [str(path.absolute()) for path in find_videos(folder)] if is_folder else [argument]
    if not videos:
        raise ValueError(f"{argument}: holds no videos.")
    for video in progress(videos, "Checking videos", "video"):
        name = Segment(video).name
        try:
            end = video_duration(video, args.start, args.end, frame_rate=args.frame_rate)
        except VideoError as error:
            if not is_folder:
                raise
            yield video, CaptionRow(name, error=str(error))
        else:
            yield video, CaptionRow(name, args.start or 0.0, end)


def _captions(args: argparse.Namespace, videos: list[tuple[str, CaptionRow]]) -> Iterator[CaptionRow]:
    options = {name: getattr(args, name) for name in PIPELINE_OPTIONS}
    options["transcript"] = read_transcript(args)
    captioner = ChosenModel.of(args).load(CAPTIONING, index=args.index)
    # One video's fault must not cost the others their captions.
    options["errors"] = "return" if len(videos) > 1 else "raise"
    readable = [video for video, row in videos if not row.error]
    results = None if _in_parts(args) else captioner.iterate(readable, **options)
    for video, row in videos:
        if row.error:
            yield row
        elif results:
            result = next(results)
            yield replace(row, **(result if isinstance(result, dict) else result[0]))
        elif args.chapters:
            try:
                yield from (replace(row, **chapter) for chapter in captioner.chapters(video, **options))
            except VideoError as error:  # indexing reads all of a video, and so may find damage
                if len(videos) == 1:
                    raise
                yield replace(row, error=str(error))
        else:
            yield from (replace(row, **window) for window in captioner.windows(video, args.every, **options))


def _in_parts(args: argparse.Namespace) -> bool:
    return args.chapters or args.every is not None


def _reported(rows: Iterable[CaptionRow], args: argparse.Namespace, total_seconds: float) -> Iterator[CaptionRow]:
    """The same rows, with progress and warnings on standard error."""
    # Captions that appear on the terminal are their own progress.
    is_quiet = sys.stdout.isatty() and not (args.output or args.json)
    total = round(total_seconds)
    finish_reasons = []
    bar_format = "{l_bar}{bar}| {remaining}"
    with tqdm(desc="Captioning", total=total, unit="s", disable=is_quiet or None, bar_format=bar_format) as bar:
        for row in rows:
            bar.update(min(_seconds(row), total - bar.n))
            if row.error:
                warnings.warn(f"no caption for {row.video}. {row.error}", VideoWarning, stacklevel=1)
            finish_reasons.append(row.finish_reason)
            yield row
    if not any(finish_reasons):
        raise ValueError("No video could be captioned.")
    warn_if_cut(finish_reasons)


def _file_parts(rows: Iterable[CaptionRow], suffix: str) -> Iterable[str]:
    if suffix in SUBTITLE_SUFFIXES:
        return format_captions((Cue(row.start or 0, row.end or 0, row.caption or "") for row in rows), suffix)
    if suffix == ".json":
        return [json.dumps([row.as_json() for row in rows], ensure_ascii=False), "\n"]
    if suffix == ".jsonl":
        return (json.dumps(row.as_json(), ensure_ascii=False) + "\n" for row in rows)
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(field.name for field in fields(CaptionRow))
    writer.writerows(map(json_cell, asdict(row).values()) for row in rows)
    return [table.getvalue()]


def _line(row: CaptionRow, with_video: bool, with_times: bool) -> str:
    columns = []
    if with_video:
        columns.append(row.video)
    if with_times:
        columns.append(f"{row.start:.1f}-{row.end:.1f}")
    columns.append(" ".join((row.caption or "").split()))
    return "  ".join(columns) + "\n"


def _seconds(row: CaptionRow) -> float:
    return (row.end or 0) - (row.start or 0)
