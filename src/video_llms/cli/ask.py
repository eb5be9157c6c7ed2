"""`video-llms ask`."""

import argparse
import json
from typing import Any

from ..media import load_video, open_source
from ..pipelines import DEFAULT_MODEL
from ..text import check_text
from .common import add_answer_options, add_command, load_pipeline, positive


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "ask", ask, 'clip.mp4 "Who opens the box?" "What is in it?"')
    parser.add_argument("video", help="a path or an http(s) URL")
    parser.add_argument("questions", nargs="+", metavar="question")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a Hub id or a folder (default: %(default)s)")
    parser.add_argument("--choices", nargs="+", help="pick among these answers")
    parser.add_argument("--top-k", type=positive, default=1, help="answers to give for each question")
    parser.add_argument("--start", type=float, help="seconds")
    parser.add_argument("--end", type=float, help="seconds")
    parser.add_argument("--json", action="store_true", help="print a list of {question, answer, score}")
    add_answer_options(parser)


def ask(args: argparse.Namespace) -> None:
    """Answer questions about a video."""
    questions = [check_text(question, "question") for question in args.questions]
    options = {
        name: getattr(args, name) for name in ("choices", "top_k", "start", "end", "num_frames", "max_new_tokens")
    }
    with open_source(args.video) as video:
        load_video(video, 1, start=args.start, end=args.end)  # a bad file fails before the model is downloaded
        results = load_pipeline(args.model, args.dtype)(video, questions, **options)

    rows = [
        {"question": question, **it} for question, answers in zip(questions, results, strict=True) for it in answers
    ]
    if args.json:
        print(json.dumps(rows, ensure_ascii=False))
        return
    for row in rows:
        answer = f"{row['answer']} ({row['score']:.2f})" if args.top_k > 1 else row["answer"]
        print(f"{row['question']}  {answer}" if len(questions) > 1 else answer)
