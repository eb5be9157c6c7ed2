"""Parse the labelled tracks in a table, and turn them into training examples."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np


class LabelledTrack(TypedDict):
    """One object's true boxes.

    Attributes:
        frame_ids: The frames that have a box, in ascending order.
        boxes: One `[x1, y1, x2, y2]` for each frame id.
        relative: Whether the boxes are in shares of the frame's size. Otherwise they are in pixels.
    """

    label: str | None
    frame_ids: list[int]
    boxes: list[list[float]]
    relative: bool


class GroundingExample(NamedTuple):
    question: str
    answer: str | None
    track: LabelledTrack


def parse_tracks(cell: Any) -> list[LabelledTrack] | None:
    """Read a `tracks` cell: a list of tracks or its JSON, in the pipeline's format or the Perception Test's."""
    if isinstance(cell, str):
        try:
            cell = json.loads(cell) if cell.strip() else None
        except json.JSONDecodeError, RecursionError:
            raise ValueError("is not valid JSON") from None
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        return None
    tracks = [cell] if isinstance(cell, Mapping) else cell
    if not isinstance(tracks, list) or not all(isinstance(track, Mapping) for track in tracks):
        raise ValueError("must be a list of objects with frame_ids and boxes")
    return [_parse_track(track) for track in tracks]


def track_labels(tracks: Sequence[Mapping[str, Any]] | None) -> str | None:
    """The tracks' distinct labels as one text, which serves as the answer of a row that has no other."""
    labels = [track["label"] for track in tracks or () if track.get("label")]
    return ", ".join(dict.fromkeys(labels)) or None


def relative_boxes(track: Mapping[str, Any], height: int, width: int) -> np.ndarray:
    boxes = np.asarray(track["boxes"], dtype=float)
    return boxes if track.get("relative") else boxes / [width, height, width, height]


def boxes_at(frame_ids: np.ndarray, known_ids: Sequence[float] | np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Interpolate linearly between the known boxes. Before the first and after the last, the box stays still."""
    return np.stack([np.interp(frame_ids, known_ids, coordinate) for coordinate in boxes.T], axis=1)


def grounding_examples(row: Mapping[str, Any]) -> list[GroundingExample]:
    """One example for each distinctly named track, because a grounder predicts one track for a sentence.

    A row's only track is named by the answer. Several tracks are named by their labels.
    """
    if row.get("tracks") is None or not row.get("question"):
        raise ValueError("A grounder learns from a question and its tracks.")
    answer = row.get("answer")
    if isinstance(answer, list):
        answer = answer[0]
    has_several_tracks = len(row["tracks"]) > 1
    named = {}
    for track in reversed(row["tracks"]):  # so that the first track with each name is the one that stays
        name = (track["label"] or answer) if has_several_tracks else answer
        named[name or track["label"]] = track
    return [GroundingExample(row["question"], name, track) for name, track in named.items()]


def _parse_track(track: Mapping[str, Any]) -> LabelledTrack:
    relative = track.get("bounding_boxes") is not None
    try:
        frame_ids = np.asarray(track["frame_ids"], dtype=float)
        boxes = np.asarray(track["bounding_boxes" if relative else "boxes"], dtype=float)
    except KeyError, TypeError, ValueError, OverflowError:
        raise ValueError("needs frame_ids and boxes, as lists of numbers") from None
    if frame_ids.ndim != 1 or not len(frame_ids) or boxes.shape != (len(frame_ids), 4):
        raise ValueError("needs one [x1, y1, x2, y2] for each frame id, and at least one")
    if not (np.isfinite(frame_ids).all() and (frame_ids >= 0).all() and (frame_ids % 1 == 0).all()):
        raise ValueError("needs frame ids that are whole numbers from 0")
    if len(np.unique(frame_ids)) < len(frame_ids):
        raise ValueError("has two boxes for one frame in a track")
    if not (np.isfinite(boxes).all() and (boxes[:, 2:] >= boxes[:, :2]).all()):
        raise ValueError("has a box that is not [x1, y1, x2, y2], with x1 <= x2 and y1 <= y2")
    relative = relative or bool(track.get("relative"))
    # Relative boxes may reach a little outside the frame. Pixel boxes that are all below 1 must be relative ones.
    has_wrong_unit = boxes.max() > 2 if relative else boxes.max() <= 1
    if has_wrong_unit:
        raise ValueError("must give pixels as `boxes`, and shares of the frame as `bounding_boxes`")
    label = track.get("label")
    if isinstance(label, list | Mapping):
        raise ValueError("has a label that is not text")
    order = frame_ids.argsort()
    return LabelledTrack(
        label=None if label is None else str(label),
        frame_ids=frame_ids[order].astype(int).tolist(),
        boxes=boxes[order].tolist(),
        relative=relative,
    )
