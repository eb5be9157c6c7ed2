"""`video-llms caption`."""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ..data import Segment
from ..files import written_whole
from ..media import Cue, format_subtitles, video_duration
from ..tasks import CAPTIONING
from .common import add_answer_options, add_command, add_video_options, check_new_file, load_pipeline, positive

SUFFIXES = (".vtt", ".srt", ".json")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "caption", caption, "talk.mp4 --every 10 --output chapters.vtt")
    parser.add_argument("videos", nargs="+", metavar="video", help="a path or an http(s) URL")
    add_video_options(parser)
    parser.add_argument("--every", type=float, metavar="SECONDS", help="caption each stretch of this length")
    parser.add_argument("--output", type=Path, metavar="FILE", help=f"a new file: {', '.join(SUFFIXES)}")
    parser.add_argument("--transcript", help="what is said in the video")
    parser.add_argument("--num-beams", type=positive, help="the width of the search (default: the model's own)")
    parser.add_argument("--json", action="store_true", help="print a list of {video, start, end, caption, score}")
    add_answer_options(parser)


def caption(args: argparse.Namespace) -> None:
    """Caption videos, whole or window by window."""
    suffix = check_new_file(args.output, SUFFIXES) if args.output else ".json" if args.json else None
    if len(args.videos) > 1 and (args.transcript or suffix in (".vtt", ".srt")):
        raise ValueError("A transcript or a subtitle file is for one video.")
    # A bad file fails before the model is downloaded.
    ends = [video_duration(video, args.start, args.end) for video in args.videos]
    rows = _captions(args, ends)

    if suffix == ".json":
        parts: Iterable[str] = [json.dumps(list(rows), ensure_ascii=False), "\n"]
    elif suffix:
        parts = format_subtitles((Cue(row["start"], row["end"], row["caption"]) for row in rows), suffix)
    else:
        parts = (_line(row, len(args.videos) > 1, args.every is not None) for row in rows)
    if args.output:
        with written_whole(args.output) as partial, partial.open("w", encoding="utf-8") as file:
            file.writelines(parts)
        parts = [f"{args.output}\n"]
    for part in parts:
        print(part, end="", flush=True)


def _captions(args: argparse.Namespace, ends: list[float]) -> Iterator[dict[str, Any]]:
    captioner = load_pipeline(CAPTIONING, args.model, args.dtype)
    names = ("start", "end", "transcript", "num_frames", "num_beams", "max_new_tokens")
    options, start = {name: getattr(args, name) for name in names}, args.start or 0.0
    names_of = [Segment(video).name for video in args.videos]
    if args.every is None:
        results = captioner(iter(args.videos), batch_size=8, **options)
        rows = (
            {"video": name, "start": start, "end": end, **best}
            for name, end, (best,) in zip(names_of, ends, results, strict=True)
        )
    else:
        rows = (
            {"video": name, **window}
            for name, video in zip(names_of, args.videos, strict=True)
            for window in captioner.windows(video, args.every, **options)
        )
    total, quiet = round(sum(ends) - start * len(ends)), sys.stdout.isatty() and not (args.output or args.json)
    with tqdm(
        desc="Captioning", total=total, unit="s", disable=quiet or None, bar_format="{l_bar}{bar}| {remaining}"
    ) as bar:
        for row in rows:
            bar.update(min(row["end"] - row["start"], total - bar.n))
            yield row


def _line(row: dict[str, Any], with_video: bool, with_times: bool) -> str:
    video, times = f"{row['video']}  ", f"{row['start']:.1f}-{row['end']:.1f}  "
    return f"{video * with_video}{times * with_times}{' '.join(row['caption'].split())}\n"
