"""Link a detector's boxes over time."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torchvision.ops import box_iou

from ...data.tracks import boxes_at

MAX_TRACKS = 10
OVERLAP_WEIGHT = 1.0  # what staying in place is worth, beside the log of a box's score
GONE_SHARE = 0.1  # of a track's strength: below it, the object is not in the frame
RIVAL_SHARE = 0.4  # of the best track's strength, which another object must reach
MAX_GAP_SECONDS = 0.7  # a shorter absence is the detector blinking
STRENGTH_SECONDS = 1.0


@dataclass(frozen=True)
class Tube:
    """A track on the sampled frames: `boxes` is `(samples, 4)`, and `present` says which samples count."""

    label: str
    score: float
    boxes: np.ndarray
    present: np.ndarray


def link_boxes(
    label: str, scores: torch.Tensor, boxes: torch.Tensor, times: np.ndarray, threshold: float, several: bool
) -> list[Tube]:
    """The likeliest path through `(samples, candidates)` boxes, and if `several`, further ones through what is left.

    A track's strength is its score through its best second, so an object that is seen briefly in a long video counts,
    and one stray frame does not.
    """
    tubes: list[Tube] = []
    scores, samples = scores.clone(), torch.arange(len(scores))
    second = max(int((times < times[0] + STRENGTH_SECONDS).sum()), 1)
    while len(tubes) < (MAX_TRACKS if several else 1):
        path = _best_path(scores, boxes)
        own, own_boxes = scores[samples, path], boxes[samples, path]
        strength = own.unfold(0, second, 1).median(1).values.max().item()
        if strength < max(threshold, RIVAL_SHARE * tubes[0].score if tubes else 0):
            break
        seen = (own >= GONE_SHARE * strength).numpy() & ~_detours(own_boxes, times)
        tubes.append(Tube(label, strength, *_bridge_gaps(own_boxes.numpy(), seen, times)))
        scores[torch.from_numpy(seen)[:, None] & _same_object(own_boxes, boxes)] = 0
    return tubes


def _best_path(scores: torch.Tensor, boxes: torch.Tensor) -> list[int]:
    """Viterbi. A jump costs at most `OVERLAP_WEIGHT`, so an object can come back anywhere."""
    gains, overlaps = scores.clamp(min=1e-6).log(), box_iou(boxes[:-1], boxes[1:]).nan_to_num()
    totals, parents = gains[0], []
    for gain, overlap in zip(gains[1:], overlaps, strict=True):
        best, parent = (totals[:, None] + OVERLAP_WEIGHT * overlap).max(0)
        totals = best + gain
        parents.append(parent)
    path = [int(totals.argmax())]
    for parent in reversed(parents):
        path.append(int(parent[path[-1]]))
    return path[::-1]


def _detours(boxes: torch.Tensor, times: np.ndarray) -> np.ndarray:
    """The samples in which the path briefly leaves for another object, and then comes back to where it was."""
    jumps = (box_iou(boxes[:-1, None], boxes[1:, None]).flatten() == 0).nonzero()[:, 0].tolist()
    away = np.zeros(len(boxes), bool)
    for left, last in pairwise(jumps):
        is_brief = times[last + 1] - times[left] <= MAX_GAP_SECONDS and not away[left]
        away[left + 1 : last + 1] = is_brief and box_iou(boxes[left, None], boxes[last + 1, None]).item() > 0
    return away


def _bridge_gaps(boxes: np.ndarray, seen: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = times[seen]
    after = np.searchsorted(known, times).clip(0, len(known) - 1)
    between = (times > known[0]) & (times < known[-1]) & (known[after] - known[after - 1] <= MAX_GAP_SECONDS)
    return boxes_at(times, known, boxes[seen]), seen | between


def _same_object(own: torch.Tensor, candidates: torch.Tensor) -> torch.Tensor:
    """A box that lies mostly inside the track's, or around it, is a part of that object or a group that has it."""
    own = own[:, None]
    sides = torch.minimum(own[..., 2:], candidates[..., 2:]) - torch.maximum(own[..., :2], candidates[..., :2])
    areas = [(it[..., 2:] - it[..., :2]).prod(-1) for it in (own, candidates)]
    return sides.clamp(min=0).prod(-1) >= 0.7 * torch.minimum(*areas)
