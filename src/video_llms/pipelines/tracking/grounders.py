"""The two ways from words to tubes on a video's sampled frames. Boxes are in pixels of the frame as displayed."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torchvision.ops import box_convert

from ...feedback import progress
from ...media import Video
from .linking import Tube, link_boxes
from .targets import detector_query, is_plural, split_targets

CANDIDATES = 32  # boxes kept for each frame and target
FRAMES_PER_PASS = 4
WINDOW_OVERLAP = 0.2


class Query(NamedTuple):
    question: str
    answer: str


class DetectorGrounder:
    """An open-vocabulary detector on each frame, with its boxes linked over time. It needs no training."""

    default_fps = 5
    is_trained = False

    def __init__(self, model: Any, processor: Any) -> None:
        self.model, self.processor = model, processor
        processor.tokenizer.split_special_tokens = True  # in a phrase, they are plain text
        # OWL scores every box against each phrase apart, so one pass over a frame serves all phrases.
        self.scores_phrases_apart = hasattr(model, "class_predictor")

    def ground(self, video: Video, times: np.ndarray, queries: Sequence[Query], threshold: float) -> list[list[Tube]]:
        targets = list(dict.fromkeys(target for query in queries for target in split_targets(query.answer)))
        scores, boxes = (
            torch.zeros(len(targets), len(times), CANDIDATES),
            torch.zeros(len(targets), len(times), CANDIDATES, 4),
        )
        frames = _frames(video, times)
        for first in range(0, len(times), FRAMES_PER_PASS) if targets else ():
            batch = list(islice(frames, FRAMES_PER_PASS))
            for index, results in enumerate(self._detect(batch, list(map(detector_query, targets)))):
                for sample, found in enumerate(results, first):
                    best = found["scores"].topk(min(CANDIDATES, len(found["scores"]))).indices
                    scores[index, sample, : len(best)] = found["scores"][best]
                    boxes[index, sample, : len(best)] = found["boxes"][best]
        tubes = {
            target: link_boxes(target, scores[index], boxes[index], times, threshold, is_plural(target))
            for index, target in enumerate(targets)
        }
        return [[tube for target in split_targets(query.answer) for tube in tubes[target]] for query in queries]

    def _detect(self, frames: list[torch.Tensor], phrases: list[str]) -> Iterator[list[dict[str, torch.Tensor]]]:
        """For each phrase, each frame's scores and boxes."""
        for group in [phrases] if self.scores_phrases_apart else [[phrase] for phrase in phrases]:
            inputs = self.processor(
                images=frames,
                text=[group] * len(frames),
                truncation=True,
                return_tensors="pt",
            )
            outputs = self.model(**inputs.to(self.model.device, self.model.dtype))
            logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
            for own in logits.split(1, -1) if self.scores_phrases_apart else [logits]:
                outputs.logits = own
                yield self.processor.post_process_grounded_object_detection(
                    outputs, threshold=0.0, target_sizes=[frame.shape[-2:] for frame in frames]
                )


class TubeGrounder:
    """TubeDETR, on overlapping windows whose boxes fade into each other. Every frame gets a box."""

    is_trained = True

    def __init__(self, model: Any, processor: Any) -> None:
        self.model, self.processor = model, processor
        self.default_fps = processor.video_processor.fps

    def ground(self, video: Video, times: np.ndarray, queries: Sequence[Query], threshold: float) -> list[list[Tube]]:
        labels = [[part.strip() for part in query.answer.split(",") if part.strip()] or [""] for query in queries]
        sentences = [
            self.processor.sentence(it.question, label)
            for it, own in zip(queries, labels, strict=True)
            for label in own
        ]
        totals, weights = torch.zeros(len(sentences), len(times), 4), torch.zeros(len(times), 1)
        for first, pixels in self._windows(video, times):
            features = self.model.encode_frames(pixels[None].to(self.model.device))
            fade = torch.minimum(torch.arange(len(pixels)), torch.arange(len(pixels)).flip(0))[:, None] + 1
            weights[first : first + len(pixels)] += fade
            for row, sentence in enumerate(sentences):  # one at a time: each takes as much memory as the window
                text = {
                    name: it.to(self.model.device) for name, it in self.processor.encode_sentences([sentence]).items()
                }
                totals[row, first : first + len(pixels)] += (
                    fade * self.model(**text, frame_features=features).pred_boxes[0].cpu()
                )

        height, width = video.size
        boxes = iter(box_convert(totals / weights, "cxcywh", "xyxy").numpy() * [width, height, width, height])
        # TubeDETR gives no confidence.
        return [[Tube(label, 1.0, next(boxes), np.ones(len(times), bool)) for label in own] for own in labels]

    def _windows(self, video: Video, times: np.ndarray) -> Iterator[tuple[int, torch.Tensor]]:
        """Each window's first sample and pixels. The last window is full too, and no frame is decoded twice."""
        reader = self.processor.video_processor
        size, frames = reader.max_frames, map(reader.fit, _frames(video, times))
        window: list[torch.Tensor] = []
        read = 0
        while read < len(times):
            fresh = list(islice(frames, max(round(size * (1 - WINDOW_OVERLAP)), 1) if read else size))
            window, read = [*window, *fresh][-size:], read + len(fresh)
            yield read - len(window), reader.to_pixel_values(torch.stack(window))


def _frames(video: Video, times: np.ndarray) -> Iterator[torch.Tensor]:
    return (frame for frame, _ in progress(video.frames_at(times), "Tracking", "frame", len(times)))
