"""Answer every row of a table, one video at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import timedelta
from itertools import batched
from typing import Any

import torch
import xxhash
from accelerate import PartialState
from datasets import Dataset
from filelock import FileLock, Timeout
from huggingface_hub import cached_assets_path
from tqdm.auto import tqdm

from ..data import (
    Segment,
    group_by_segment,
    iterate_rows,
    question_and_references,
    select_rows,
    table_digest,
    undecoded,
)
from ..data.digests import video_digests
from ..hardware import best_device
from ..media import open_video
from ..pipelines import GroundedVideoQuestionAnsweringPipeline, VideoSearchPipeline
from .asking import MomentAsker, ProtocolAsker, TableAsker, TrackingAsker
from .prediction_rows import BENCHMARK_FIELDS, Prediction
from .predictions import PredictionsFile
from .protocols import PROTOCOLS
from .tracking import as_shares

ROWS_PER_WRITE = 256
VIDEOS_PER_CALL = 64
# Lock files are emptied and deleted, so they have names that no file of the user's would.
RUN_LOCK = "video-llms-run.lock"
APPEND_LOCK = "video-llms-append.lock"


def predict_rows(
    qa: Any,
    table: Dataset,
    groups: Sequence[Sequence[int]] | None = None,
    instruction: str | None = "",
    benchmark: str | None = None,
    prompt: str | None = None,
    rank: bool = False,
    labels: Sequence[str] = (),
    **options: Any,
) -> Iterator[list[Prediction]]:
    """Predictions, a video's rows at a time. A row that cannot be answered gets an `error`.

    A row with a label is a choice among the table's labels, and one with no question asks for a caption. With the
    tracking pipeline, predictions also have `tracks` and `true_tracks`, in shares of the frame.

    Args:
        qa: A pipeline for answering, local or remote, for tracking, or for searching `moment_queries`.
        groups: Indices of rows that share a video. By default, all rows.
        instruction: Added to each question without choices. None asks for a short answer, if the model needs telling.
        benchmark: The table's benchmark. A multiple-choice one is asked by its protocol.
        prompt: A template in place of that protocol's.
        rank: Rank that benchmark's options, instead of asking for a letter.
        labels: Those that the model was trained on, in case the table lacks some.
        options: For the pipeline. `choices` are for the rows that have none of their own.
    """
    table = undecoded(table)
    is_tracking = isinstance(qa, GroundedVideoQuestionAnsweringPipeline)
    asker: TableAsker | TrackingAsker | MomentAsker | ProtocolAsker
    if is_tracking:
        asker = TrackingAsker(qa, options)
    elif isinstance(qa, VideoSearchPipeline):
        asker = MomentAsker(qa, options)
    elif protocol := PROTOCOLS.get(benchmark or ""):
        asker = ProtocolAsker(qa, options, replace(protocol, prompt=prompt or protocol.prompt), rank)
    else:
        choices = options.pop("choices", None)
        asker = TableAsker(qa, options, sorted({*labels, *_labels(table)}), instruction, choices)
    if groups is None:
        groups = group_by_segment(table)

    # One call holds several videos, so that the pipeline can read ahead and batch across them.
    for call_groups in batched(groups, VIDEOS_PER_CALL, strict=False):
        rows_by_group = [select_rows(table, indices) for indices in call_groups]
        with closing(asker.results([row for rows in rows_by_group for row in rows])) as results:
            for indices, rows in zip(call_groups, rows_by_group, strict=True):
                predictions = []
                for index, row in zip(indices, rows, strict=True):
                    predictions.append(_prediction(index, row, next(results)) | {"benchmark": benchmark})
                if is_tracking:
                    _add_tracks(predictions, rows, has_answerer=qa.qa is not None)
                yield predictions


def predict_to_file(
    load_pipeline: Callable[[torch.device], Any],
    model_identity: str,
    table: Dataset,
    output: PredictionsFile | None = None,
    benchmark: str | None = None,
    is_last_run: bool = True,
    **options: Any,
) -> PredictionsFile | None:
    """Fill in the rows that `output` lacks, sharing them among the processes of a distributed launch.

    Rows whose video has changed are answered again. The model loads only if there is work. With no `output`, the file
    is kept in the Hugging Face cache and named after the run's settings, so that it resumes all the same.

    Args:
        is_last_run: With False, the processes stay joined for another call.

    Returns:
        The file in the main process, and None elsewhere.
    """
    # A process that finishes early waits for the slowest, which can take as long as the run.
    state = PartialState(cpu=best_device().type == "cpu", timeout=timedelta(days=30))
    settings = {
        "model": model_identity,
        "table": table_digest(table),
        "rows": len(table),
        "benchmark": benchmark,
        **options,
    }
    if columns := [name for name in BENCHMARK_FIELDS if name in table.column_names]:
        settings["columns"] = columns
    if output is None:
        name = xxhash.xxh3_128_hexdigest(ascii(settings).encode())
        output = PredictionsFile(cached_assets_path("video-llms", subfolder="predictions") / f"{name}.jsonl")
    with ExitStack() as stack:
        if state.is_main_process:
            _lock(output, stack)
            output.start(settings, video_digests(table))
        state.wait_for_everyone()
        done = {prediction["row"] for prediction in output}
        state.wait_for_everyone()

        left = [[row for row in rows if row not in done] for rows in group_by_segment(table, ROWS_PER_WRITE)]
        groups = [rows for rows in left if rows][state.process_index :: state.num_processes]
        if groups:
            qa = load_pipeline(state.device)
            with tqdm(
                desc="Predicting", total=sum(map(len, groups)), unit="row", disable=not state.is_main_process
            ) as bar:
                for predictions in predict_rows(qa, table, groups, benchmark=benchmark, **options):
                    with FileLock(output.beside(APPEND_LOCK)):
                        output.append(predictions)
                    bar.update(len(predictions))
        state.wait_for_everyone()
        if state.is_main_process:
            output.sort()
            output.beside(APPEND_LOCK).unlink(missing_ok=True)
    is_main_process = state.is_main_process
    if is_last_run:
        state.destroy_process_group()
    return output if is_main_process else None


def _prediction(index: int, row: dict[str, Any], result: Any) -> Prediction:
    segment = Segment.of(row)
    question, references = question_and_references(row)
    prediction = {
        "row": index,
        "id": row.get("id"),
        "video": segment.name,
        **segment.window,
        "question": question,
        "choices": row.get("choices"),
        "type": row.get("type"),
        "references": [row["letter"]] if row.get("letter") else references or None,
        **{name: row.get(name) for name in BENCHMARK_FIELDS},
    }
    if isinstance(result, dict):
        return prediction | {"prediction": None, "error": result["error"]}
    best = dict(result[0])
    return prediction | {"prediction": best.pop("answer"), **best, "error": None}


def _add_tracks(predictions: list[Prediction], rows: list[dict[str, Any]], has_answerer: bool) -> None:
    if not has_answerer:  # a grounder alone gives no answer to score
        for prediction in predictions:
            prediction["references"] = None
    if all(prediction["error"] for prediction in predictions):
        return
    with open_video(rows[0]["video"]) as video:
        for prediction, row in zip(predictions, rows, strict=True):
            for name, tracks in (("tracks", prediction.get("tracks")), ("true_tracks", row.get("tracks"))):
                prediction[name] = None if tracks is None else as_shares(tracks, video.size)


def _labels(table: Dataset) -> list[str]:
    has_labels = "label" in getattr(table, "column_names", ())
    rows = iterate_rows(table.select_columns("label")) if has_labels else ()
    return sorted({label for row in rows for label in question_and_references(row)[1]})


def _lock(output: PredictionsFile, stack: ExitStack) -> None:
    output.path.parent.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(output.beside(RUN_LOCK), timeout=0))
    except Timeout:
        raise ValueError(f"{output.path}: another run is writing to it.") from None
    stack.callback(output.beside(RUN_LOCK).unlink, missing_ok=True)
