"""The `grounded-video-question-answering` pipeline."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoProcessor

from ...checkpoints import locate_checkpoint
from ...data import Segment
from ...data.tracks import boxes_at
from ...media import Track, Video, open_source, open_video, sample_frames
from ...media.sampling import Sampling
from ...models.base import VideoPreTrainedModel
from ...models.card import only_captions
from ...models.grounded_qa.modeling_grounded_qa import grounder_class
from ..base import Request, VideoPipeline, checked_questions
from ..cpu_kernels import FastCpuKernels
from ..question_answering import VideoQuestionAnsweringPipeline
from .grounders import DetectorGrounder, Query, TubeGrounder
from .linking import Tube
from .targets import choose_target, commanded_phrase, names_its_target

DEFAULT_DETECTOR = "google/owlvit-base-patch32"
FILLS = ("interpolate", "repeat")


class GroundedVideoQuestionAnsweringPipeline(VideoPipeline):
    """Answers a question about a video, and tracks the answer through it.

    The model is a GroundedQA, a TubeDETR alone, or any model that answers questions. The last kind is paired with
    `grounder`: the Hub id or folder of an open-vocabulary detector or a TubeDETR. `shortcuts` is for the answerer.

    Example:
        >>> track = pipeline("grounded-video-question-answering")
        >>> track("clip.mp4", "Track the dog.")[0].keys()
        dict_keys(['answer', 'tracks'])
    """

    defaults = {"fill": "interpolate", "threshold": 0.12, "max_new_tokens": 16, "batch_size": 32}
    row_fields = ("video", "question", "start", "end")

    def __init__(self, *args: Any, grounder: str | None = None, shortcuts: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        model, processor = self.model, self.processor
        self.qa = (
            VideoQuestionAnsweringPipeline(model, processor=processor, device=self.device, shortcuts=shortcuts)
            if model.can_generate()
            else None
        )
        if hasattr(model, "grounder") and not grounder:
            model, processor = model.grounder, processor.grounder
        elif self.qa or grounder:
            name = str(grounder or DEFAULT_DETECTOR)
            locate_checkpoint(name)
            model = grounder_class(AutoConfig.from_pretrained(name)).from_pretrained(name, dtype=self.dtype)
            model, processor = model.to(self.device), AutoProcessor.from_pretrained(name)
        self.grounder = (TubeGrounder if isinstance(model, VideoPreTrainedModel) else DetectorGrounder)(
            model, processor
        )

    def __call__(self, video: Any = None, question: str | Sequence[str] | None = None, **options: Any) -> Any:
        """
        Args:
            video: Anything that `load_video` takes, or a dict with `video` and `question`, or many of either.
            question: One question or a list.
            start, end: The part of the video to use, in seconds.
            fps: Frames that the grounder reads for each second. 5 by default.
            num_frames: Frames that the answerer reads. By default, its own sampling.
            fill: Frames between those read get a box by `"interpolate"`, or by `"repeat"` as in the paper.
            threshold: The score that a detector's track needs, from 0 to 1.

        Returns:
            `[{"answer", "tracks"}]`, or one such list for each question. A track has a `label`, a `score`, and for each
            frame in which it is seen, `frame_ids`, `timestamps` and `boxes`: x1, y1, x2, y2 in pixels as displayed.
        """
        return self._run(video, options, question=question)

    def preprocess(self, item: Any, **shared: Any) -> Request:
        request = super().preprocess(item, **shared | {"fps": None})
        request["fps"] = Sampling(fps=shared.get("fps")).fps
        if request["fill"] not in FILLS:
            raise ValueError(f"fill must be {' or '.join(FILLS)}, got {request['fill']!r}.")
        if not (isinstance(request["threshold"], Real) and 0 < float(request["threshold"]) <= 1):
            raise ValueError(f"threshold must be above 0 and at most 1, got {request['threshold']!r}.")
        return request | {"questions": checked_questions(request)}

    def _answer(self, requests: Sequence[Request]) -> list[Any]:
        return [[result] for request in requests for result in self._track(request)]

    def _track(self, request: Request) -> list[dict[str, Any]]:
        window = Segment.of(request).window
        with open_source(request["video"]) as source:
            queries = self._queries(source, request["questions"], request)
            with open_video(source) as video, torch.no_grad(), FastCpuKernels():
                frame_ids = sample_frames(video, self.grounder.default_fps, fps=request["fps"], **window)
                self.grounder.model.eval()
                tubes = self.grounder.ground(
                    video, video.timeline.frame_times[frame_ids], queries, request["threshold"]
                )
        return [
            {"answer": query.answer, "tracks": [_on_every_frame(it, frame_ids, video, request["fill"]) for it in own]}
            for query, own in zip(queries, tubes, strict=True)
        ]

    def _queries(self, video: Any, questions: list[str], request: Request) -> list[Query]:
        """A trained grounder takes the answers as it was trained to. A detector is shielded from a weak answerer."""
        asked = [it for it in questions if self.grounder.is_trained or not names_its_target(it)]
        answers: dict[str, str] = {}
        if self.qa and asked:
            if only_captions(self.qa.model):
                raise ValueError(
                    f"{self.qa.model.name_or_path or 'The model'} was trained only to caption, and cannot say what to "
                    'track. Use another model, or name the target, as in "Track the dog."'
                )
            options = {
                name: request.get(name) for name in ("num_frames", "start", "end", "max_new_tokens", "batch_size")
            }
            results = self.qa(video, [_prompt(it, self.qa.answerer.prompter) for it in asked], **options)
            answers = {question: best["answer"] for question, (best,) in zip(asked, results, strict=True)}
        if self.grounder.is_trained and not (self.qa and self.qa.answerer.prompter.short_answer_prompt):
            return [Query(question, answers.get(question, "")) for question in questions]
        return [Query(question, choose_target(question, answers.get(question))) for question in questions]


def _prompt(question: str, prompter: Any) -> str:
    """Our own models learned these questions as they stand. A Hub model must be asked, and told to be brief."""
    if not prompter.short_answer_prompt:
        return question
    phrase = commanded_phrase(question)
    return f"{f'What is {phrase}?' if phrase else question} {prompter.short_answer_prompt}"


def _on_every_frame(tube: Tube, sampled: np.ndarray, video: Video, fill: str) -> Track:
    times = video.timeline.frame_times
    frame_ids = np.arange(sampled[0], sampled[-1] + 1)
    previous = np.searchsorted(sampled, frame_ids, side="right") - 1
    if fill == "repeat":
        boxes, present = tube.boxes[previous], tube.present[previous]
    else:
        boxes = boxes_at(times[frame_ids], times[sampled], tube.boxes)
        present = np.interp(times[frame_ids], times[sampled], tube.present) >= 0.5
    height, width = video.size
    return Track(
        label=tube.label,
        score=tube.score,
        frame_ids=frame_ids[present].tolist(),
        timestamps=times[frame_ids[present]].round(6).tolist(),
        boxes=boxes[present].clip(0, [width, height, width, height]).round(2).tolist(),
    )
