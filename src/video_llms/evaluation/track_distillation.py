"""A tracker's predictions as training data for a TubeDETR, and how well that matches them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from datasets import Dataset

from ..media import open_video
from ..metrics import load_metric
from ..pipelines import GroundedVideoQuestionAnsweringPipeline
from .distillation import measure_speed_up
from .prediction_rows import Prediction
from .runner import predict_rows


def track_rows(predictions: Iterable[Prediction], with_answers: bool) -> list[dict[str, Any]]:
    """A TubeDETR boxes one thing in every frame, so each row is the longest stretch in which a track is unbroken.

    Args:
        with_answers: Whether the student has an answerer. A grounder alone must learn from the question alone.
    """
    rows = []
    for prediction in predictions:
        runs = [run for track in prediction.get("tracks") or () for run in _unbroken_runs(track)]
        if not runs:
            continue
        track = max(runs, key=lambda run: len(run["frame_ids"]))
        with open_video(prediction["video"]) as video:
            times = [*video.timeline.frame_times.tolist(), video.timeline.end]
        row = {"video": prediction["video"], "question": prediction["question"]}
        row |= {"start": times[track["frame_ids"][0]], "end": times[track["frame_ids"][-1] + 1], "tracks": [track]}
        if with_answers:
            row["answer"] = prediction["prediction"]
        rows.append(row)
    return rows


def compare_tracks(
    student: GroundedVideoQuestionAnsweringPipeline, teacher: GroundedVideoQuestionAnsweringPipeline, held_out: Dataset
) -> dict[str, Any]:
    """On the held-out clips: HOTA against the teacher, that of its middle box held still, and the speed-up."""
    speed_up = measure_speed_up(student, teacher, held_out)
    predictions = [prediction for rows in predict_rows(student, held_out) for prediction in rows]
    if failed := next((prediction for prediction in predictions if prediction["error"]), None):
        raise ValueError(f"The student cannot track in {failed['video']}: {failed['error']}")
    references = [prediction["true_tracks"] for prediction in predictions]
    tracks = [prediction["tracks"] for prediction in predictions]
    still = [[_held_still(track) for track in reference] for reference in references]

    hota = load_metric("hota")
    return {
        "hota": hota.compute(predictions=tracks, references=references)["hota"],
        "floor": hota.compute(predictions=still, references=references)["hota"],
        "speed_up": speed_up,
        "held_out_videos": len({prediction["video"] for prediction in predictions}),
    }


def _unbroken_runs(track: Mapping[str, Any]) -> list[dict[str, list]]:
    breaks = np.flatnonzero(np.diff(track["frame_ids"]) > 1) + 1
    frame_ids = np.split(np.array(track["frame_ids"]), breaks)
    boxes = np.split(np.array(track["bounding_boxes"]), breaks)
    return [
        {"frame_ids": ids.tolist(), "bounding_boxes": own.tolist()} for ids, own in zip(frame_ids, boxes, strict=True)
    ]


def _held_still(track: Mapping[str, Any]) -> dict[str, Any]:
    """The track's middle box, on all its frames."""
    boxes = track["bounding_boxes"]
    return {**track, "bounding_boxes": [boxes[len(boxes) // 2]] * len(boxes)}
