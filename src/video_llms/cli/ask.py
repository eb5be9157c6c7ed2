"""`video-llms ask`."""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

from ..feedback import VideoWarning
from ..media import open_source, video_duration
from ..models.card import only_captions
from ..pipelines.explanation import check_explains, explain_answers
from ..tasks import QA
from ..text import check_text
from .common import add_answer_options, add_command, add_video_options, check_new_file, load_pipeline, positive


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "ask", ask, 'clip.mp4 "Who opens the box?" "What is in it?"')
    parser.add_argument("video", help="a path or an http(s) URL")
    parser.add_argument("questions", nargs="+", metavar="question")
    add_video_options(parser)
    parser.add_argument("--choices", nargs="+", help="pick among these answers")
    parser.add_argument("--top-k", type=positive, default=1, help="answers to give for each question")
    parser.add_argument("--explain", type=Path, metavar="FILE", help="draw where IterCoTok looked, as a .png or .jpg")
    parser.add_argument("--json", action="store_true", help="print a list of {question, answer, score}")
    add_answer_options(parser)


def ask(args: argparse.Namespace) -> None:
    """Answer questions about a video."""
    questions = [check_text(question, "question") for question in args.questions]
    options = {
        name: getattr(args, name) for name in ("choices", "top_k", "start", "end", "num_frames", "max_new_tokens")
    }
    if args.explain:
        check_new_file(args.explain, (".png", ".jpg", ".jpeg"))
    with open_source(args.video) as video:
        video_duration(video, args.start, args.end)  # a bad file fails before the model is downloaded
        qa = load_pipeline(QA, args.model, args.dtype)
        model, processor = qa.answerer.model, qa.answerer.prompter
        if only_captions(qa.model):
            warnings.warn(
                f"{args.model} was trained only to caption, and not on questions.", VideoWarning, stacklevel=1
            )
        if args.explain:
            check_explains(model)
        results = qa(video, questions, **options)
        if args.explain:
            sampling = {name: options[name] for name in ("start", "end", "num_frames")}
            best = [answers[0]["answer"] for answers in results]
            explain_answers(model, processor, video, questions, best, **sampling).save(args.explain)

    rows = [
        {"question": question, **it} for question, answers in zip(questions, results, strict=True) for it in answers
    ]
    if args.json:
        print(json.dumps(rows, ensure_ascii=False))
        return
    for row in rows:
        answer = f"{row['answer']} ({row['score']:.2f})" if args.top_k > 1 else row["answer"]
        print(f"{row['question']}  {answer}" if len(questions) > 1 else answer)
