"""`video-llms distill`: `predict` with a teacher, then `train` a student on its answers."""

import argparse
import json
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

lazy from transformers import AutoConfig

from ..defaults import DEFAULT_MODEL
from ..tasks import QA, TRACKING
from .architectures import architecture_names
from .common import ChosenModel, add_command, add_server_options, load_pipeline, positive, result_lines
from .evaluate import report_errors
from .held_out import score_validation
from .own_files import OwnFiles
from .train import trained_model
from .training_options import CLIPS, TABLE, VALIDATION, add_training_options
lazy from ..checkpoints import locate_checkpoint
lazy from ..data.tables import folder_questions, load_table
lazy from ..evaluation import PredictionsFile, predict_to_file
lazy from ..evaluation.distillation import answer_rows, compare_with_teacher, split_model_labels
lazy from ..evaluation.track_distillation import compare_tracks, track_rows
lazy from ..models import ARCHITECTURES
lazy from ..text import check_text
lazy from ..training.run_folder import LABELS_FOLDER, RunFolder

TEACHER_NAME = "teacher.jsonl"
TRAIN_NAME = "train.jsonl"
HELD_OUT_NAME = "held_out.jsonl"
REPORT_NAME = "report.json"


class AddChoices(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, *_: Any) -> None:  # type: ignore[override]
        if not namespace.question:
            parser.error("--choices must follow the --question that they answer")
        namespace.choices = {**namespace.choices, namespace.question[-1]: values}


def add_commands(commands: Any) -> None:
    example = 'clips/ --question "Where is it?" --choices indoors outdoors --output my-model'
    parser = add_command(commands, "distill", distill, example)
    parser.add_argument("folder", type=Path, help="videos with no labels")
    lessons = parser.add_mutually_exclusive_group(required=True)
    lessons.add_argument("--question", action="append", help="asked of every video; may be repeated")
    lessons.add_argument("--track", action="append", metavar="TARGET", help='such as "the dog"; may be repeated')
    parser.add_argument("--choices", nargs="+", action=AddChoices, default={}, help="for the question before it")
    parser.add_argument("--teacher", help=f"a Hub id, a folder or a name at --url (default: {DEFAULT_MODEL})")
    add_server_options(parser)
    parser.add_argument("--teacher-frames", type=positive, help="default: the teacher's own sampling")
    parser.add_argument(
        "--student",
        dest="architecture",
        help=f"{', '.join(architecture_names())}, or a saved model (default: resnet-vllm, or tubedetr with --track)",
    )
    parser.add_argument("--hold-out", type=float, default=0.2, metavar="SHARE", help="of the videos, to report on")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_training_options(parser)


def distill(args: argparse.Namespace) -> None:
    """Train a small model on a large one's answers or tracks on your clips. The same command resumes a stopped run."""
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise ValueError("distill runs in one process. To use several, run predict and then train.")
    RunFolder(args.output).stored_settings()  # a wrong folder is refused before the teacher begins
    if not (args.folder.is_dir() and 0 < args.hold_out < 1):
        raise ValueError(f"{args.folder}: must be a folder of videos, and --hold-out must lie between 0 and 1.")
    # It is taken out of the run's settings, where the table stands for it.
    targets = vars(args).pop("track")
    args.architecture = args.architecture or ("tubedetr" if targets else "resnet-vllm")
    student_type = _tracking_student_type(args) if targets else None
    asked = map(_tracking_request, targets) if targets else args.question
    questions = list(dict.fromkeys(check_text(question, "question") for question in asked))
    table = folder_questions(args.folder, questions, {it.strip(): own for it, own in args.choices.items()})

    labels = args.output / LABELS_FOLDER
    own_files = OwnFiles(labels)
    predictions = PredictionsFile(labels / TEACHER_NAME)
    own_files.check_replaceable(REPORT_NAME)
    if not predictions.settings():  # in a new run, any labels here are the user's own
        own_files.check_replaceable(TRAIN_NAME)
        own_files.check_replaceable(HELD_OUT_NAME)

    task = TRACKING if targets else QA
    chosen = ChosenModel(args.teacher, url=args.url, concurrency=args.concurrency)
    load_teacher = partial(chosen.load, task)
    identity = chosen.identity()
    predict_to_file(load_teacher, identity, table, predictions, instruction=None, num_frames=args.teacher_frames)
    report_errors(predictions)
    teacher = chosen.public_name()
    if targets:
        teacher = f"the tracking pipeline of {teacher}"
        rows = track_rows(predictions, with_answers=student_type != "tubedetr")
    else:
        rows = answer_rows(predictions)
    train_rows, held_out_rows = split_model_labels(rows, teacher, args.hold_out, args.seed)
    # They are read back, as the user may have corrected them since an earlier run.
    train = load_table(own_files.write(TRAIN_NAME, _json_lines(train_rows)))
    held_out = load_table(own_files.write(HELD_OUT_NAME, _json_lines(held_out_rows)))

    def finish(trainer: Any, folder: Path) -> None:
        trainer.record.labelled_by = teacher
        score_validation(trainer)

    with trained_model(args, train, held_out, finish=finish, start_again_on={TABLE, CLIPS, VALIDATION}):
        student = load_pipeline(task, str(args.output), "auto")
        teacher_pipeline = load_teacher(num_frames=args.teacher_frames)
        if targets:
            report = compare_tracks(student, teacher_pipeline, held_out)
        else:
            report = compare_with_teacher(student, teacher_pipeline, train, held_out)
        own_files.write(REPORT_NAME, json.dumps(report, indent=2) + "\n")
    print(json.dumps(report) if args.json else "\n".join(result_lines(report)))
    print(f"The student is in {args.output}, and its model-labelled data in {labels}.", file=sys.stderr)


def _tracking_student_type(args: argparse.Namespace) -> str:
    """A student or a teacher that cannot track is refused before the labelling, which takes long."""
    if args.url:
        raise ValueError("--track cannot be used with --url: a server gives no tracks.")
    if args.architecture in ARCHITECTURES:
        model_type = args.architecture.replace("-", "_")
    else:
        locate_checkpoint(args.architecture)
        model_type = AutoConfig.from_pretrained(args.architecture).model_type
    if model_type not in ("tubedetr", "grounded_qa"):
        raise ValueError(f"{args.architecture} cannot learn tracks. Use --student tubedetr or grounded-qa.")
    return model_type


def _tracking_request(target: str) -> str:
    """The student learns the words that people will use. A whole sentence is kept as it is."""
    target = check_text(target, "target")
    return target if target.endswith((".", "?")) else f"Track {target}."


def _json_lines(rows: list[dict[str, Any]]) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
