"""From an object's boxes on the sampled frames to its track on every frame."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from ..data.tracks import boxes_at
from ..defaults import FILLS as FILLS
from ..media import Track, Video
from ..media.masks import Mask, encode_mask
from .boxes import pixel_bounds
from .segmenter import Sighting

MAX_GAP_SECONDS = 0.7  # a shorter absence is something passing in front


@dataclass(frozen=True, eq=False)
class Tube:
    """
    Attributes:
        sampled: The numbers of the frames that were looked at, in order. The track does not reach beyond them.
        sightings: For those of them in which the object was seen.
    """

    label: str
    score: float
    sampled: list[int]
    sightings: dict[int, Sighting]


def make_track(tube: Tube, video: Video, fill: str, masks: bool) -> Track:
    times = video.timeline.frame_times
    height, width = video.size
    sampled = np.array(tube.sampled)
    seen = np.array(sorted(tube.sightings))
    seen_boxes = np.stack([tube.sightings[frame_id].box.double().numpy() for frame_id in seen.tolist()])
    is_present = _present_samples(times[sampled], times[seen])

    frame_ids = np.arange(sampled[0], sampled[-1] + 1)
    if fill == "repeat":
        frame_ids = frame_ids[is_present[np.searchsorted(sampled, frame_ids, side="right") - 1]]
        sources = np.searchsorted(seen, frame_ids, side="right") - 1
        boxes = seen_boxes[sources]
    else:
        frame_ids = frame_ids[np.interp(times[frame_ids], times[sampled], is_present) >= 0.5]
        sources = np.searchsorted((seen[:-1] + seen[1:]) / 2, frame_ids)
        boxes = boxes_at(times[frame_ids], times[seen], seen_boxes)
        # Beside a long absence, a box stays where it was seen. It does not set off for where it will come back.
        is_edge = np.interp(times[frame_ids], times[sampled], is_present) < 1
        boxes[is_edge] = seen_boxes[sources[is_edge]]
    boxes = boxes.clip(0, 1) * [width, height, width, height]

    track = Track(
        label=tube.label,
        score=tube.score,
        frame_ids=frame_ids.tolist(),
        timestamps=times[frame_ids].round(6).tolist(),
        boxes=boxes.round(2).tolist(),
    )
    if masks:
        shapes = [tube.sightings[frame_id].mask for frame_id in seen[sources]]
        track["masks"] = [_fit_mask(shape, box, height, width) for shape, box in zip(shapes, boxes, strict=True)]
    return track


def _present_samples(sampled_times: np.ndarray, seen_times: np.ndarray) -> np.ndarray:
    """Those in which the object was seen, and those in a brief gap between two such."""
    before = np.searchsorted(seen_times, sampled_times, side="right") - 1
    after = np.searchsorted(seen_times, sampled_times)
    padded = np.concatenate([[-np.inf], seen_times, [np.inf]])
    return padded[after + 1] - padded[before + 1] <= MAX_GAP_SECONDS


def _fit_mask(shape: np.ndarray | None, pixel_box: np.ndarray, height: int, width: int) -> Mask:
    """The shape that was seen in the nearest sampled frame, stretched into this frame's box."""
    left, top, right, bottom = pixel_bounds(torch.from_numpy(pixel_box).round(), height, width)
    mask = np.zeros((height, width), bool)
    if shape is not None:
        image = Image.fromarray(shape.astype(np.uint8) * 255)
        resized = image.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
        mask[top:bottom, left:right] = np.asarray(resized) > 127
    return encode_mask(mask)
