"""`video-llms track`."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from ..defaults import DEFAULT_DETECTOR, FILLS
from ..tasks import TRACKING
from .common import add_answer_options, add_command, add_video_options, check_new_file, load_pipeline
lazy from ..media import draw_tracks, open_source, video_duration
lazy from ..media.encoding import SUFFIXES
lazy from ..text import check_text


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "track", track, 'clip.mp4 "Which cup hides the ball?" --output boxes.mp4')
    parser.add_argument("video", help="a path or an http(s) URL")
    parser.add_argument("question", help='what to track, such as "the dog", or a question whose answer is tracked')
    add_video_options(parser)
    parser.add_argument("--grounder", help=f"a detector or a TubeDETR (default: the model's, else {DEFAULT_DETECTOR})")
    parser.add_argument("--output", type=Path, metavar="FILE", help="write the video with its boxes to this new file")
    parser.add_argument("--fps", type=float, help="frames to follow in each second (default: 5)")
    parser.add_argument("--fill", choices=FILLS, help="how the frames between get their boxes (default: interpolate)")
    parser.add_argument("--threshold", type=float, help="the score that a track needs (default: 0.09)")
    parser.add_argument("--masks", action="store_true", help="give and draw each target's mask as well as its box")
    parser.add_argument("--json", action="store_true", help="print the tracks, also with --output")
    add_answer_options(parser, max_new_tokens=16)


def track(args: argparse.Namespace) -> None:
    """Answer a question about a video, and track the answer."""
    question = check_text(args.question, "question")
    if args.output:
        check_new_file(args.output, SUFFIXES)
    names = ("start", "end", "fps", "fill", "threshold", "masks", "num_frames", "max_pixels", "max_new_tokens")
    with open_source(args.video, args.frame_rate) as video:
        video_duration(video, args.start, args.end)  # a bad file fails before the model is downloaded
        tracker = load_pipeline(TRACKING, args.model, args.dtype, grounder=args.grounder)
        results = tracker(video, question, **{name: getattr(args, name) for name in names})
        if args.output:
            draw_tracks(video, results[0]["tracks"], args.output)

    if not results[0]["tracks"]:
        print(f"video-llms: found no {results[0]['answer']!r} in the video.", file=sys.stderr)
    print(json.dumps(results, ensure_ascii=False) if args.json or not args.output else args.output)
