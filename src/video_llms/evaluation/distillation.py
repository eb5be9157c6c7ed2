"""A teacher's predictions as training data, and how well a student matches them."""

import json
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Any

from datasets import Dataset

from ..data import group_by_segment
from ..files import written_whole
from ..metrics import load_metric
from ..pipelines import VideoQuestionAnsweringPipeline
from .predictions import Prediction
from .runner import predict_rows
from .scoring import score_predictions

TIMED_VIDEOS = 3


def write_model_labels(
    predictions: Iterable[Prediction], folder: Path, teacher: str, held_out_share: float, seed: int
) -> tuple[Path, Path]:
    """Tables to train on and to hold out, which share no video. Every row says which model labelled it."""
    rows = [row for row in predictions if (row["prediction"] or "").strip()]
    videos = sorted({row["video"] for row in rows})
    if len(videos) < 2:
        raise ValueError(f"The teacher answered about {len(videos)} videos, and it takes two to hold one out.")
    held_out = set(
        random.Random(seed).sample(videos, min(max(round(held_out_share * len(videos)), 1), len(videos) - 1))
    )
    paths = folder / "train.jsonl", folder / "held_out.jsonl"
    for is_held_out, path in enumerate(paths):
        with written_whole(path) as partial, partial.open("w", encoding="utf-8") as file:
            for row in (row for row in rows if (row["video"] in held_out) == is_held_out):
                label = {name: row[name] for name in ("video", "question", "choices")}
                label |= {"answer": row["prediction"], "origin": f"model-labelled by {teacher}"}
                file.write(json.dumps(label, ensure_ascii=False) + "\n")
    return paths


def compare_with_teacher(
    student: VideoQuestionAnsweringPipeline, teacher: VideoQuestionAnsweringPipeline, train: Dataset, held_out: Dataset
) -> dict[str, Any]:
    """On the held-out clips: agreement, that of each question's most common training answer, and the speed-up."""
    answers: dict[str, Counter] = defaultdict(Counter)
    for row in train:
        answers[row["question"]][row["answer"]] += 1
    usual = [max(answers[it], key=answers[it].__getitem__, default="") for it in held_out["question"]]
    floor = load_metric("video_qa").compute(predictions=usual, references=held_out["answer"])["accuracy"]

    groups, seconds = group_by_segment(held_out), defaultdict(list)
    predictions = []
    for number, group in enumerate(groups):
        # The first video also warms each model up, and counts only if it is the only one.
        for name, model in [("student", student), ("teacher", teacher)][: 2 if number <= TIMED_VIDEOS else 1]:
            start = time.perf_counter()
            (rows,) = predict_rows(model, held_out, [group], instruction=None)
            seconds[name].append(time.perf_counter() - start)
            predictions += [row | {"type": row["question"]} for row in rows if model is student]
    student_seconds, teacher_seconds = (median(seconds[it][: TIMED_VIDEOS + 1][-TIMED_VIDEOS:]) for it in seconds)

    scores = score_predictions(predictions)
    return {
        "agreement": scores["accuracy"],
        "agreement_low": scores["accuracy_low"],
        "agreement_high": scores["accuracy_high"],
        "agreement_by_question": scores["accuracy_by_type"],
        "floor": floor,
        "gap_closed": (scores["accuracy"] - floor) / (1 - floor) if floor < 1 else None,
        "speed_up": teacher_seconds / student_seconds,
        "held_out_videos": len(groups),
    }
