"""`video-llms ask`."""

import argparse
import json
import sys
import warnings
from pathlib import Path
from typing import Any

from ..feedback import VideoWarning
from ..tasks import QA
from .common import (
    ChosenModel,
    add_answer_options,
    add_command,
    add_index_option,
    add_schema_option,
    add_server_options,
    add_speech_options,
    add_video_options,
    check_new_file,
    positive,
    read_schema,
    read_transcript,
    warn_if_cut,
)
lazy from ..inference import answering_parts
lazy from ..media import open_source, video_duration
lazy from ..models.card import only_captions
lazy from ..pipelines.explanation import check_explains, explain_answers
lazy from ..search.wording import clock
lazy from ..text import check_text

PIPELINE_OPTIONS = (
    *("start", "end", "num_frames", "max_pixels"),
    *("choices", "system", "temperature", "top_k", "max_new_tokens"),
)


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "ask", ask, 'clip.mp4 "Who opens the box?" "What is in it?"')
    parser.add_argument("video", help="a path or an http(s) URL")
    parser.add_argument("questions", nargs="+", metavar="question")
    add_video_options(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--choices", nargs="+", help="pick among these answers")
    add_schema_option(form)
    add_speech_options(parser)
    parser.add_argument("--no-search", action="store_true", help="show the model a sample of all the video")
    add_index_option(parser)
    parser.add_argument("--system", help="a system prompt")
    parser.add_argument("--temperature", type=float, help="sample at this temperature (default: greedy)")
    parser.add_argument("--top-k", type=positive, default=1, help="answers to give for each question")
    parser.add_argument("--explain", type=Path, metavar="FILE", help="draw where IterCoTok looked, as a .png or .jpg")
    parser.add_argument("--json", action="store_true", help="print a list of {question, answer, score, moments, ...}")
    add_answer_options(parser)
    add_server_options(parser)


def ask(args: argparse.Namespace) -> None:
    """Answer questions about a video."""
    questions = [check_text(question, "question") for question in args.questions]
    options = {name: getattr(args, name) for name in PIPELINE_OPTIONS}
    options["schema"] = read_schema(args.schema)
    options["transcript"] = read_transcript(args)
    # The picture shows the frames of the whole video, so the answer must come from those.
    options["search"] = not (args.no_search or args.explain)
    if args.explain:
        check_new_file(args.explain, (".png", ".jpg", ".jpeg"))
        if args.url:
            raise ValueError("--explain needs the model here, so it cannot be used with --url.")

    with open_source(args.video, args.frame_rate) as video:
        # A bad file fails before the model is downloaded.
        whole = {"start": round(args.start or 0, 3), "end": round(video_duration(video, args.start, args.end), 3)}
        qa = ChosenModel.of(args).load(QA, index=args.index)
        if not args.url and only_captions(qa.model):
            message = f"{args.model} was trained only to caption, and not on questions."
            warnings.warn(message, VideoWarning, stacklevel=1)
        if args.explain:
            model, processor = answering_parts(qa.model, qa.processor)
            check_explains(model)
        results = qa(video, questions, **options)
        if args.explain:
            sampling = {name: options[name] for name in ("start", "end", "num_frames")}
            best = [answers[0]["answer"] for answers in results]
            explain_answers(model, processor, video, questions, best, **sampling).save(args.explain)

    rows = []
    for question, answers in zip(questions, results, strict=True):
        rows += [{"question": question, **answer} for answer in answers]
    if args.json:
        print(json.dumps(rows, ensure_ascii=False))
        return
    for row in rows:
        line = row["answer"]
        if args.top_k > 1 and row["score"] is not None:
            line += f" ({row['score']:.2f})"
        print(f"{row['question']}  {line}" if len(questions) > 1 else line, flush=True)
        # Standard output holds the answers alone. An answer of several lines has its own times.
        if row["moments"] not in ([], [whole]) and "\n" not in line:
            times = ", ".join(f"{clock(it['start'])}-{clock(it['end'])}" for it in row["moments"])
            print(f"(from {times})", file=sys.stderr, flush=True)
    warn_if_cut(row["finish_reason"] for row in rows)
