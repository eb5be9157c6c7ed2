"""HOTA (Luiten et al., 2021), as the Perception Test scores grounded question answering."""

from collections.abc import Mapping, Sequence
from typing import Any

import evaluate
import numpy as np
import torch
from datasets import Features, List, Value
from scipy.optimize import linear_sum_assignment
from torchvision.ops import box_iou

from .base import LocalMetric, check_columns

IOU_THRESHOLDS = np.arange(0.05, 0.99, 0.05)
EPSILON = np.finfo(float).eps
MAX_TRACKS = 10
SCORE_NAMES = ("hota", "det_a", "ass_a", "loc_a")

Tracks = Sequence[Mapping[str, Any]]


class Hota(LocalMetric):
    """Scores tracks, question by question. Returns the means of `hota`, `det_a`, `ass_a` and `loc_a`, from 0 to 1.

    Args:
        predictions: For each question, a list of tracks: `frame_ids`, `boxes` as x1, y1, x2, y2, and optionally a
            `score`, by which the best ten are kept. `bounding_boxes`, the Perception Test's name, also serves.
        references: The true tracks, in the same units. Only the frames on which one has a box are scored.
        per_row: Also give each question's `hota`, under `per_row`.
    """

    def _info(self) -> evaluate.MetricInfo:
        tracks = List({"frame_ids": List(Value("int64")), "boxes": List(List(Value("float64")))})
        return evaluate.MetricInfo(self.__doc__, citation="", features=Features(predictions=tracks, references=tracks))

    def add(self, *, prediction: Tracks, reference: Tracks) -> None:
        """Add one question."""
        self.add_batch(predictions=[prediction], references=[reference])

    def add_batch(self, *, predictions: Sequence[Tracks], references: Sequence[Tracks]) -> None:
        """Add questions."""
        if not len(predictions):
            raise ValueError("predictions must be a list with one entry for each question, and not empty.")
        check_columns(len(predictions), references=references)
        true_tracks = []
        for row, tracks in enumerate(references):
            true_tracks.append([_checked_track(track, f"references[{row}]") for track in tracks])

        predicted_tracks = []
        for row, (tracks, truth) in enumerate(zip(predictions, true_tracks, strict=True)):
            scored_frames = {frame for track in truth for frame in track["frame_ids"]} or None
            checked = [_checked_track(track, f"predictions[{row}]", scored_frames) for track in tracks]
            scores = np.array([track.get("score") or 0 for track in tracks], dtype=float)
            best_first = np.argsort(-scores, kind="stable")
            predicted_tracks.append([checked[index] for index in best_first[:MAX_TRACKS]])
        super().add_batch(predictions=predicted_tracks, references=true_tracks)

    def _compute(
        self, predictions: Sequence[Tracks], references: Sequence[Tracks], per_row: bool = False
    ) -> dict[str, Any]:
        scores = np.array([_score(*question) for question in zip(predictions, references, strict=True)])
        result: dict[str, Any] = dict(zip(SCORE_NAMES, scores.mean(0).tolist(), strict=True))
        if per_row:
            result["per_row"] = {"hota": scores[:, SCORE_NAMES.index("hota")].tolist()}
        return result


def score_perception_test(submission: Mapping[str, Any], annotations: Mapping[str, Any]) -> dict[str, float]:
    """Score a submission against the annotations, both in the challenge's JSON format.

    Returns the same scores as `Hota`. A question that the submission lacks scores 0.
    """
    predictions = []
    references = []
    for video_id, video in annotations.items():
        submitted = submission.get(video_id, {}).get("grounded_question", {})
        tracks_by_question = {str(question_id): tracks for question_id, tracks in submitted.items()}
        for question in video.get("grounded_question") or ():
            references.append(perception_test_answer(video, question))
            clipped_tracks = []
            for track in tracks_by_question.get(str(question["id"]), ()):
                clipped_tracks.append({**track, "bounding_boxes": np.clip(track["bounding_boxes"], 0, 1)})
            predictions.append(clipped_tracks)
    return Hota().compute(predictions=predictions, references=references)


def perception_test_answer(video: Mapping[str, Any], question: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The tracks that answer a question, each from its initial box onward."""
    track_by_id = {track["id"]: track for track in video["object_tracking"]}
    tracks = []
    for track_id in question["answers"]:
        track = track_by_id[track_id]
        first = int(np.argmax(track["initial_tracking_box"]))
        tracks.append(
            {
                "label": track.get("label"),
                "frame_ids": track["frame_ids"][first:],
                "bounding_boxes": track["bounding_boxes"][first:],
            }
        )
    return tracks


def _checked_track(track: Mapping[str, Any], name: str, frames: set[int] | None = None) -> dict[str, list]:
    """A track's `frame_ids` and `boxes` as plain lists. If `frames` is given, other frames are dropped."""
    try:
        boxes_key = "boxes" if "boxes" in track else "bounding_boxes"
        boxes = np.asarray(track[boxes_key], dtype=float).reshape(-1, 4)
        box_by_frame = dict(zip(map(int, track["frame_ids"]), boxes.tolist(), strict=True))
    except KeyError, TypeError, ValueError:
        raise ValueError(f"{name} must be a list of tracks, each with frame_ids and a box for every one.") from None
    if len(box_by_frame) < len(boxes) or not np.isfinite(boxes).all():
        raise ValueError(f"{name} has a track with two boxes for one frame, or a box that is not finite.")
    kept = [frame for frame in box_by_frame if frames is None or frame in frames]
    return {"frame_ids": kept, "boxes": [box_by_frame[frame] for frame in kept]}


def _score(predicted_tracks: Tracks, true_tracks: Tracks) -> list[float]:
    """One question's scores, in the order of `SCORE_NAMES`. Each is a mean over the IoU thresholds."""
    if not true_tracks:  # there was nothing to track, so the only right prediction is none
        score = 0.0 if predicted_tracks else 1.0
        return [score, score, score, 1.0]
    frames = sorted({frame for track in true_tracks for frame in track["frame_ids"]})
    true_boxes, has_true_box = _boxes_by_frame(true_tracks, frames)
    predicted_boxes, has_predicted_box = _boxes_by_frame(predicted_tracks, frames)
    ious = box_iou(true_boxes, predicted_boxes).nan_to_num().numpy()  # (frames, true tracks, predicted tracks)
    # For each pair of tracks, how many boxes the two have together.
    pair_boxes = has_true_box.sum(0)[:, None] + has_predicted_box.sum(0)
    all_boxes = has_true_box.sum() + has_predicted_box.sum()
    matched_ious = _match(ious, pair_boxes)

    scores = []
    for threshold in IOU_THRESHOLDS:
        is_true_positive = matched_ious >= threshold - EPSILON
        true_positives = is_true_positive.sum()
        pair_matches = is_true_positive.sum(0)
        detection = true_positives / max(all_boxes - true_positives, 1)
        association = (pair_matches**2 / np.maximum(pair_boxes - pair_matches, 1)).sum() / max(true_positives, 1)
        localisation = matched_ious[is_true_positive].mean() if true_positives else 1
        scores.append([np.sqrt(detection * association), detection, association, localisation])
    return np.mean(scores, 0).tolist()


def _match(ious: np.ndarray, pair_boxes: np.ndarray) -> np.ndarray:
    """Match the boxes of each frame one to one. Returns `ious`, with 0 for every pair that is not matched."""
    # The global alignment score says how well two tracks agree over the whole video. It weights each frame's matching.
    competing_ious = ious.sum(1, keepdims=True) + ious.sum(2, keepdims=True) - ious
    potential_matches = (ious / np.where(competing_ious > EPSILON, competing_ious, np.inf)).sum(0)
    alignment = potential_matches / np.maximum(pair_boxes - potential_matches, EPSILON)

    matched_ious = np.zeros_like(ious)
    for frame, frame_ious in enumerate(ious):
        pairs = linear_sum_assignment(alignment * frame_ious, maximize=True)
        matched_ious[frame][pairs] = frame_ious[pairs]
    return matched_ious


def _boxes_by_frame(tracks: Tracks, frames: list[int]) -> tuple[torch.Tensor, np.ndarray]:
    """The boxes as `(frames, tracks, 4)`, with zeros where a track has none, and a mask of where it has one."""
    boxes = np.zeros((len(frames), len(tracks), 4))
    has_box = np.zeros((len(frames), len(tracks)), bool)
    for column, track in enumerate(tracks):
        rows = np.searchsorted(frames, track["frame_ids"])
        boxes[rows, column] = np.reshape(track["boxes"], (-1, 4))
        has_box[rows, column] = True
    return torch.from_numpy(boxes), has_box
