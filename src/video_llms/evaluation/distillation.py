"""A teacher's predictions as training data, and how well a student matches them."""

import random
import time
from collections.abc import Iterable
from statistics import median
from typing import Any

from datasets import Dataset
from transformers import Pipeline

from ..data import group_by_segment
from ..metrics import load_metric
from ..pipelines import VideoQuestionAnsweringPipeline
from .held_out import TrainingAnswers
from .prediction_rows import Prediction
from .runner import predict_rows
from .scoring import score_predictions

TIMED_VIDEOS = 3


def answer_rows(predictions: Iterable[Prediction]) -> list[dict[str, Any]]:
    rows = []
    for prediction in predictions:
        if (prediction["prediction"] or "").strip():
            row = {name: prediction[name] for name in ("video", "question", "choices")}
            rows.append(row | {"answer": prediction["prediction"]})
    return rows


def split_model_labels(
    rows: list[dict[str, Any]], teacher: str, held_out_share: float, seed: int
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Rows to train on and rows to hold out, which share no video. Every row says which model labelled it."""
    videos = sorted({row["video"] for row in rows})
    if len(videos) < 2:
        raise ValueError(f"The teacher labelled {len(videos)} videos, and it takes two to hold one out.")
    # Each side gets at least one video.
    num_held_out = min(max(round(held_out_share * len(videos)), 1), len(videos) - 1)
    held_out_videos = set(random.Random(seed).sample(videos, num_held_out))

    train, held_out = [], []
    for row in rows:
        label = row | {"origin": f"model-labelled by {teacher}"}
        if row["video"] in held_out_videos:
            held_out.append(label)
        else:
            train.append(label)
    return train, held_out


def compare_with_teacher(
    student: VideoQuestionAnsweringPipeline, teacher: VideoQuestionAnsweringPipeline, train: Dataset, held_out: Dataset
) -> dict[str, Any]:
    """On the held-out clips: agreement, that of each question's most common training answer, and the speed-up."""
    answers = TrainingAnswers(train)
    usual = [answers.most_common(it) if it in answers.by_question else "" for it in held_out["question"]]
    floor = load_metric("video_qa").compute(predictions=usual, references=held_out["answer"])["accuracy"]

    groups = group_by_segment(held_out)
    speed_up = measure_speed_up(student, teacher, held_out, instruction=None)
    predictions = []
    for rows in predict_rows(student, held_out, groups, instruction=None):
        predictions += [row | {"type": row["question"]} for row in rows]

    scores = score_predictions(predictions)
    return {
        "agreement": scores["accuracy"],
        "agreement_low": scores["accuracy_low"],
        "agreement_high": scores["accuracy_high"],
        "agreement_by_question": scores["accuracy_by_type"],
        "floor": floor,
        "gap_closed": (scores["accuracy"] - floor) / (1 - floor) if floor < 1 else None,
        "speed_up": speed_up,
        "held_out_videos": len(groups),
    }


def measure_speed_up(student: Pipeline, teacher: Pipeline, table: Dataset, **options: Any) -> float:
    """The teacher's median time over the student's, on the first few clips.

    Call it before either has seen those clips, because a pipeline keeps what it has encoded.
    """
    student_seconds: list[float] = []
    teacher_seconds: list[float] = []
    for group in group_by_segment(table)[: TIMED_VIDEOS + 1]:
        for model, seconds in ((student, student_seconds), (teacher, teacher_seconds)):
            start = time.perf_counter()
            list(predict_rows(model, table, [group], **options))
            seconds.append(time.perf_counter() - start)
    # The first clip also warms each model up, and counts only if it is the only one.
    return median(teacher_seconds[1:] or teacher_seconds) / median(student_seconds[1:] or student_seconds)
