"""An even sample of the training clips, as the frame encoder sees them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate.utils import send_to_device

from ..data import Example, Segment, select_rows
from ..models.processing import stack_videos
from .examples import VideoExamples


@dataclass(frozen=True)
class ClipSample:
    """
    Attributes:
        source: The video's name. Windows of one video share it.
        frame_vectors: `(frames, width)`.
    """

    source: str
    frame_vectors: torch.Tensor
    examples: list[Example]


def sample_clips(model: Any, examples: VideoExamples, limit: int) -> list[ClipSample]:
    """Cached features are used where there are any. Broken clips are left out."""
    samples = []
    for index in np.linspace(0, len(examples) - 1, min(limit, len(examples)), dtype=int).tolist():
        if item := examples.load(index):
            (row,) = select_rows(examples.table, examples.groups[index][:1])
            samples.append(ClipSample(Segment.of(row).name, frame_vectors(model, item["video"]), item["examples"]))
    return samples


@torch.no_grad()
def frame_vectors(model: Any, video: dict[str, Any]) -> torch.Tensor:
    """From the pixels or the cached features of one video."""
    inputs = stack_videos([video])
    features = inputs.get("frame_features")
    if features is None:
        device = next(model.frame_encoder.eval().parameters()).device
        features = model.encode_frames(send_to_device(inputs["pixel_values_videos"], device))
    return model.frame_vectors(features)[0].float().cpu()
