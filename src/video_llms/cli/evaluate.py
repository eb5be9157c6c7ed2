"""`video-llms predict` and `video-llms evaluate`."""

import argparse
import gc
import json
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

lazy from datasets import Dataset

from ..defaults import DEFAULT_ENCODER, DEFAULT_MODEL
from ..tasks import QA, SEARCH, TRACKING
from .common import (
    ChosenModel,
    add_answer_options,
    add_command,
    add_schema_option,
    add_server_options,
    check_new_file,
    read_schema,
    result_lines,
    warn_if_cut,
)
from .table_options import add_split_turns_option
lazy from ..data.benchmarks import find_benchmark, load_benchmark
lazy from ..data.tables import folder_questions, load_table
lazy from ..evaluation import PredictionsFile, compare_runs, predict_to_file, score_each_row, write_report
lazy from ..evaluation.moment_queries import moment_queries
lazy from ..evaluation.predictions import SUFFIXES as PREDICTIONS_SUFFIXES
lazy from ..evaluation.protocols import PROTOCOLS, check_prompt
lazy from ..evaluation.scoring import Scores
lazy from ..evaluation.submissions import SUFFIXES as SUBMISSION_SUFFIXES
lazy from ..evaluation.submissions import write_submission
lazy from ..metrics.captioning import require_meteor
lazy from ..metrics.llm_judge import open_judge
lazy from ..pipelines.arguments import checked_choices
lazy from ..text import check_text

SHOWN_ERRORS = 3
# Options that would otherwise be ignored.
NOT_FOR_PROTOCOLS = ("instruction", "choices", "schema", "track", "judge", "find_moments")
NOT_FOR_TRACKING = ("choices", "schema", "url", "no_speech", "no_search")
NOT_FOR_MOMENTS = (
    *("instruction", "choices", "schema", "track", "judge", "question", "url"),
    *("num_frames", "max_pixels", "max_new_tokens", "no_search"),
)

# A dataclass evaluates its annotations, which would load a lazy import. It leaves an alias alone.
type RunFile = PredictionsFile | None


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "predict", predict, 'my-model --data clips/ --question "Who?" --output answers.csv')
    parser.add_argument("model", nargs="?", help=f"a Hub id, a folder or a name at --url (default: {DEFAULT_MODEL})")
    _add_data_options(parser)
    parser.add_argument(
        "--question", action="append", help="ask this of every video in the --data folder; may be repeated"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--choices", nargs="+", help="tag each row with one of these, unless it has its own choices")
    add_schema_option(form)
    parser.add_argument("--output", required=True, metavar="FILE", help=".jsonl or .csv; a stopped run resumes")
    parser.add_argument(
        "--track", action="store_true", help="also track each answer (default: if the table has tracks)"
    )
    parser.add_argument(
        "--submission", type=Path, metavar="FILE", help="also write what a benchmark with hidden answers takes"
    )

    parser = add_command(commands, "evaluate", evaluate, "my-model --benchmark msvd-qa --root data/msvd")
    parser.add_argument(
        "runs", nargs="*", metavar="MODEL", help="as for predict, or a predictions file; several are compared"
    )
    _add_data_options(parser)
    parser.add_argument(
        "--predictions",
        "--output",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="keep each model's in a .jsonl or .csv file; with no model, score these again",
    )
    parser.add_argument("--report", type=Path, metavar="FILE", help="write scores and mistakes to this .html page")
    parser.add_argument("--judge", metavar="MODEL", help="also have this language model mark the answers")
    parser.add_argument(
        "--judge-url", metavar="URL", help="its OpenAI-compatible endpoint (key: $VIDEO_LLMS_JUDGE_KEY)"
    )
    parser.add_argument("--meteor", action="store_true", help="add METEOR 1.5 for captions; needs Java")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def _add_data_options(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--data", metavar="FILE", help="a table, a folder or a Hub data set")
    source.add_argument("--benchmark", metavar="NAME", help="such as msvd-qa")
    parser.add_argument("--root", metavar="DIR", help="the benchmark's folder")
    parser.add_argument("--split")
    add_split_turns_option(parser)
    parser.add_argument("--instruction", help="add this to each question (exact match asks Hub models for one word)")
    parser.add_argument("--no-speech", action="store_true", help="do not look up subtitles or run Whisper")
    parser.add_argument("--no-search", action="store_true", help="sample long videos evenly, whatever the question")
    parser.add_argument("--find-moments", action="store_true", help="search for each caption, with a dual encoder")
    protocol = parser.add_mutually_exclusive_group()
    protocol.add_argument("--prompt", help="in place of a multiple-choice benchmark's, with {question} and {options}")
    protocol.add_argument("--rank", action="store_true", help="rank its options, instead of asking for a letter")
    add_answer_options(parser)
    add_server_options(parser)


def predict(args: argparse.Namespace) -> None:
    """Answer a table's questions, or the same questions on a folder of videos."""
    _check_benchmark_options(args)
    output = PredictionsFile(args.output)
    if args.submission:
        if args.benchmark not in SUBMISSION_SUFFIXES:
            raise ValueError(f"--submission is for --benchmark {', '.join(SUBMISSION_SUFFIXES)}.")
        check_new_file(args.submission, SUBMISSION_SUFFIXES[args.benchmark])
        if args.submission.resolve() == output.path.resolve():
            raise ValueError("--submission and --output must be two files.")
    if args.question and not (args.data and Path(args.data).is_dir()):
        raise ValueError("--question needs --data to be a folder of videos.")
    questions = [check_text(question, "question") for question in args.question or ()]
    choices = checked_choices(args.choices) and args.choices
    schema = read_schema(args.schema)
    table = folder_questions(args.data, questions) if questions else _load(args, needs_target=False)
    if _run(args, args.model, table, output, args.instruction or "", choices=choices, schema=schema) is not None:
        if report_errors(output) == len(table):
            raise ValueError(f"No row could be answered. The causes are in {output.path}.")
        if args.submission:
            write_submission(output, args.benchmark, args.submission)
        print(args.submission or output.path)


def evaluate(args: argparse.Namespace) -> None:
    """Score models on a table or a benchmark, or score saved predictions again. Several are compared."""
    # What scoring will need is checked first, as predicting can take hours.
    _check_benchmark_options(args)
    runs = _planned_runs(args)
    if args.report:
        check_new_file(args.report, [".html"])
    if args.meteor:
        require_meteor()
    judge = _checked_judge(args)

    files = _predict_runs(args, runs)
    if files is None:
        return
    scores = {name: _score(file, args.meteor, judge) for name, file in files.items()}
    result = compare_runs(scores) if len(scores) > 1 else next(iter(scores.values())).summary
    print(json.dumps(result) if args.json else "\n".join(result_lines(result)))
    if args.report:
        write_report(scores, args.report)
    for run in runs:
        if run.file is None:
            files[run.name].delete()


@dataclass(frozen=True)
class Run:
    """A model to evaluate, or its saved predictions.

    Attributes:
        model: None for saved predictions, or for a server's only model.
        file: None if the predictions are not to be kept.
    """

    name: str
    is_saved: bool
    model: str | None
    file: RunFile


def _planned_runs(args: argparse.Namespace) -> list[Run]:
    def is_predictions(name: str) -> bool:
        return Path(name).suffix.lower() in PREDICTIONS_SUFFIXES

    # --predictions takes every word after it, which may include the models.
    names = [*args.runs, *(name for name in args.predictions[1:] if not is_predictions(name))]
    outputs = [*args.predictions[:1], *filter(is_predictions, args.predictions[1:])]
    if args.url and all(map(is_predictions, names)):
        names.append("")  # the server's only model

    num_models = sum(not is_predictions(name) for name in names)
    if not num_models:
        names += outputs
        outputs = []
        if not names or args.data or args.benchmark:
            raise ValueError("Name a model and its data, or pass --predictions alone to score them again.")
    if outputs and len(outputs) != num_models:
        raise ValueError(f"--predictions needs one file for each model, but has {len(outputs)} for {num_models}.")
    for given in (names, [Path(name).resolve() for name in (*filter(is_predictions, names), *outputs)]):
        if len(set(given)) < len(given):
            raise ValueError(f"{Counter(given).most_common(1)[0][0]}: is named twice.")

    runs = []
    for name in names:
        if is_predictions(name):
            if not Path(name).is_file():
                raise ValueError(f"{name}: no such file.")
            runs.append(Run(name, is_saved=True, model=None, file=PredictionsFile(name)))
        else:
            file = PredictionsFile(outputs.pop(0)) if outputs else None
            runs.append(Run(name or "the server's model", is_saved=False, model=name or None, file=file))
    return runs


def _predict_runs(args: argparse.Namespace, runs: list[Run]) -> dict[str, PredictionsFile] | None:
    """Each run's file by its name. None in all processes but the main one."""
    files = {run.name: run.file for run in runs}
    if to_predict := [run for run in runs if not run.is_saved]:
        table = _load(args, needs_target=True)
        if args.benchmark in SUBMISSION_SUFFIXES and "answer" not in table.column_names:
            raise ValueError(f"This split of {args.benchmark} has hidden answers. Use predict with --submission.")
        if args.find_moments and "true_moments" not in table.column_names:
            raise ValueError("The captions have no start and end to compare the moments with.")
        # A misspelt model is found now, not after the ones before it have run.
        for run in to_predict[1:]:
            _chosen_model(args, run.model).identity()
        instruction = "" if args.judge and args.instruction is None else args.instruction
        for run in to_predict:
            files[run.name] = _run(args, run.model, table, run.file, instruction, is_last_run=run is to_predict[-1])
            gc.collect()  # or the last model's weights could still be held when the next one loads
    finished = {name: file for name, file in files.items() if file is not None}
    return finished if len(finished) == len(files) else None


def _score(file: PredictionsFile, meteor: bool, judge: dict[str, str]) -> Scores:
    report_errors(file)
    predictions = list(file)
    # Without the run's settings, a gap in the rows' numbers is the only sign that some are missing.
    total_rows = file.settings().get("rows") or 1 + max((row["row"] for row in predictions), default=0)
    try:
        return score_each_row(predictions, total_rows, meteor, **judge)
    except ValueError as error:
        raise ValueError(f"{file.path}: {error}") from None


def _checked_judge(args: argparse.Namespace) -> dict[str, str]:
    if args.judge_url and not args.judge:
        raise ValueError("--judge-url needs --judge, the name of the model there.")
    if args.benchmark and find_benchmark(args.benchmark).needs_judge and not args.judge:
        raise ValueError(f"{args.benchmark} has answers in whole sentences, and needs --judge to score them.")
    if not args.judge:
        return {}
    judge = {"judge": args.judge, "url": args.judge_url}
    opened = open_judge(**judge)
    if args.data or args.benchmark:  # otherwise the judge is the first to work, and its marks may all be cached
        opened.check()
    return judge


def _check_benchmark_options(args: argparse.Namespace) -> None:
    """Also gives `args.benchmark` its standard spelling, and sets what it implies."""
    if args.benchmark:
        benchmark = find_benchmark(args.benchmark)
        args.benchmark = benchmark.name
        args.find_moments = args.find_moments or benchmark.finds_moments
    protocol = PROTOCOLS.get(args.benchmark)
    if protocol is None and (args.prompt or args.rank):
        raise ValueError(f"--prompt and --rank are for --benchmark {', '.join(PROTOCOLS)}.")
    if protocol:
        _refuse_options(args, args.benchmark, NOT_FOR_PROTOCOLS)
    if protocol and args.benchmark.endswith("-subtitles"):
        _refuse_options(args, args.benchmark, ["no_speech"])
    if args.prompt:
        args.prompt = args.prompt.replace("\\n", "\n")  # a line break is awkward to type in a shell
        check_prompt(args.prompt)
    if args.find_moments:
        _refuse_options(args, "Finding moments", NOT_FOR_MOMENTS)


def _refuse_options(args: argparse.Namespace, task: str, names: Iterable[str]) -> None:
    for name in names:
        if getattr(args, name, None):
            raise ValueError(f"{task} takes no --{name.replace('_', '-')}.")


def _load(args: argparse.Namespace, needs_target: bool) -> Dataset:
    if args.benchmark and args.root:
        table = load_benchmark(args.benchmark, args.root, args.split, keep_missing=True)
    elif args.data:
        table = load_table(args.data, args.split, needs_target=needs_target, split_turns=args.split_turns)
    else:
        raise ValueError("Pass --data, or --benchmark with --root.")
    return moment_queries(table) if args.find_moments else table


def _chosen_model(args: argparse.Namespace, name: str | None) -> ChosenModel:
    return ChosenModel(name, args.dtype, args.url, args.concurrency)


def _run(
    args: argparse.Namespace,
    model_name: str | None,
    table: Dataset,
    output: PredictionsFile | None,
    instruction: str | None,
    is_last_run: bool = True,
    **form: Any,
) -> PredictionsFile | None:
    """`form` holds the `choices` or the `schema` for every row, or None for each."""
    if args.find_moments:
        return _run_search(args, model_name, table, output, is_last_run)

    tracking = "tracks" in table.column_names or getattr(args, "track", False) or args.benchmark == "perception-test"
    if tracking and output and output.is_csv:
        raise ValueError(f"{output.path}: tracks do not fit a spreadsheet. Use a .jsonl file.")
    if tracking:
        _refuse_options(args, "Tracking", NOT_FOR_TRACKING)

    # An option that is not set is left out, so that a run from before it existed still resumes.
    options = {name: value for name, value in (form | {"prompt": args.prompt}).items() if value is not None}
    if args.rank:
        options["rank"] = True
    if args.no_speech:
        options["transcript"] = False
    if args.no_search:
        options["search"] = False

    model = _chosen_model(args, model_name)
    identity = f"{model.identity()} to track" if tracking else model.identity()
    load = partial(model.load, TRACKING if tracking else QA)
    if args.benchmark in PROTOCOLS and not args.url:
        load = partial(load, shortcuts=False)  # the score should be the model's own
    return predict_to_file(
        load,
        identity,
        table,
        output,
        args.benchmark,
        is_last_run,
        instruction=instruction,
        num_frames=args.num_frames,
        max_pixels=args.max_pixels,
        max_new_tokens=args.max_new_tokens,
        **options,
    )


def _run_search(
    args: argparse.Namespace, model_name: str | None, table: Dataset, output: PredictionsFile | None, is_last_run: bool
) -> PredictionsFile | None:
    model = _chosen_model(args, model_name or DEFAULT_ENCODER)
    # Published scores for finding moments come from the picture alone.
    uses_speech = not (args.no_speech or args.benchmark)
    identity = f"{model.identity()} to search"
    load = partial(model.load, SEARCH)
    return predict_to_file(load, identity, table, output, args.benchmark, is_last_run, transcript=uses_speech)


def report_errors(output: PredictionsFile) -> int:
    warn_if_cut(prediction.get("finish_reason") for prediction in output)
    errors = Counter(prediction["error"] for prediction in output if prediction["error"])
    if errors:
        causes = [f"  {error}" for error in list(errors)[:SHOWN_ERRORS]]
        more = [f"  and {len(errors) - SHOWN_ERRORS:,} more"] * (len(errors) > SHOWN_ERRORS)
        print(f"{errors.total():,} rows could not be answered:", *causes, *more, sep="\n", file=sys.stderr)
    return errors.total()
