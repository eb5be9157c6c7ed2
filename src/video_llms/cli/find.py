"""`video-llms find`."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from ..defaults import DEFAULT_ENCODER, DEFAULT_SEARCH_RESULTS, FOUND
from ..feedback import progress
from ..files import folder_written_whole, names_in
from ..tasks import SEARCH
from .common import add_command, add_index_option, check_new_file, load_pipeline, positive
lazy from ..media import VideoSource, encode_video, open_source, video_duration
lazy from ..media.contact_sheet import Excerpt, write_contact_sheet
lazy from ..pipelines.search import video_name, videos_in
lazy from ..search.wording import clock
lazy from ..text import check_text

MAX_SHEET_ROWS = 200

type Result = dict[str, Any]


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "find", find, 'clips/ "a dog jumps into a pool" "someone says invoice"')
    parser.add_argument("path", help="a video, an http(s) URL, or a folder of videos")
    parser.add_argument("queries", nargs="+", metavar="query")
    parser.add_argument("--top-k", type=positive, default=DEFAULT_SEARCH_RESULTS, help="default: %(default)s")
    parser.add_argument("--min-score", type=_score, default=FOUND, help="what counts as found (default: %(default)s)")
    parser.add_argument("--no-speech", action="store_true", help="search only the picture")
    parser.add_argument("--sheet", type=Path, metavar="FILE", help="draw the results, as a new .jpg or .png")
    parser.add_argument("--cut", type=Path, metavar="FOLDER", help="write each result as a clip, in an empty folder")
    parser.add_argument("--json", action="store_true", help="print a list of {query, video, start, end, score}")
    parser.add_argument("--model", default=DEFAULT_ENCODER, help="a dual encoder (default: %(default)s)")
    add_index_option(parser)


def find(args: argparse.Namespace) -> None:
    """Find the moments of a video, or of a folder of them, in which something is seen or said."""
    queries = [check_text(query, "query") for query in args.queries]
    _check_outputs(args)
    videos = videos_in(args.path)
    if videos != [args.path]:
        _find(args, videos, queries, {video_name(video): video for video in videos})
        return
    # One download serves the search, the sheet and the clips.
    with open_source(args.path) as video:
        video_duration(video)  # a bad file fails before the model is downloaded
        _find(args, video, queries, {video_name(video): video})


def _find(args: argparse.Namespace, videos: Any, queries: list[str], sources: dict[str, VideoSource]) -> None:
    search = load_pipeline(SEARCH, args.model, "auto", index=args.index)
    found = search(videos, queries, top_k=args.top_k, min_score=0, transcript=not args.no_speech)
    results = []
    for query, candidates in zip(queries, found, strict=True):
        results += [{"query": query, **result} for result in candidates if result["score"] >= args.min_score]
        if candidates[0]["score"] < args.min_score:
            closest = candidates[0]["score"]
            print(f"Nothing matches {query!r}. The closest has a score of {closest:.2f}.", file=sys.stderr)

    if args.json:
        print(json.dumps(results, ensure_ascii=False), flush=True)
    else:
        for result in results:
            print(_line(result, with_query=len(queries) > 1), flush=True)
    if results and args.sheet:
        excerpts = [Excerpt(sources[it["video"]], it["start"], it["end"], _title(it)) for it in results]
        write_contact_sheet(excerpts, args.sheet)
    if results and args.cut:
        _cut(results, sources, args.cut)


def _check_outputs(args: argparse.Namespace) -> None:
    if args.sheet:
        check_new_file(args.sheet, (".jpg", ".jpeg", ".png"))
        if args.top_k * len(args.queries) > MAX_SHEET_ROWS:
            raise ValueError(f"A sheet holds at most {MAX_SHEET_ROWS} results. Lower --top-k.")
    if args.cut and (args.cut.is_file() or names_in(args.cut)):
        raise ValueError(f"{args.cut}: must be a new or empty folder.")


def _cut(results: list[Result], sources: dict[str, VideoSource], folder: Path) -> None:
    """The clips are numbered as the results were printed."""
    with folder_written_whole(folder) as partial:
        for number, result in enumerate(progress(results, "Cutting", "clip"), 1):
            name = f"{number:02} {Path(result['video']).stem[:50]} {result['start']:.0f}s.mp4"
            encode_video(sources[result["video"]], partial / name, result["start"], result["end"])


def _title(result: Result) -> list[str]:
    return [_times(result), f"{result['score']:.2f}", Path(result["video"]).name, result["query"]]


def _times(result: Result) -> str:
    return f"{clock(result['start'])}-{clock(round(result['end']))}"


def _line(result: Result, with_query: bool) -> str:
    columns = [result["query"]] if with_query else []
    columns += [result["video"], _times(result), f"{result['score']:.2f}"]
    if "text" in result:
        columns.append(f'"{result["text"]}"')
    # A subtitle could hold a terminal's control codes.
    return "".join(character if character.isprintable() else " " for character in "  ".join(columns))


def _score(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be from 0 to 1, got {text!r}")
    return float(text)
