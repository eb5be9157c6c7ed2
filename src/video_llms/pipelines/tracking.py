"""The `grounded-video-question-answering` pipeline."""

import os
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from itertools import groupby
from numbers import Real
from typing import Any

import numpy as np
from transformers import AutoConfig, AutoProcessor

from ..checkpoints import locate_checkpoint
from ..defaults import DEFAULT_DETECTOR
from ..inference import REQUEST_ERRORS, Failure, Stretch, run_grouped
from ..media import Video, VideoError, VideoSource, open_source, open_video, sample_frames
from ..media.sampling import Sampling
from ..models.base import VideoPreTrainedModel
from ..models.card import only_captions
from ..models.grounded_qa.modeling_grounded_qa import grounder_class
from ..search import VideoIndex
from ..tracking import (
    FILLS,
    LONG_VIDEO_SECONDS,
    Query,
    Reading,
    TrackingOptions,
    TrainedTracker,
    Tube,
    ZeroShotTracker,
    choose_phrase,
    everywhere,
    indexed_places,
    make_track,
    needs_answer,
    phrase_of,
    phrase_reader,
    split_targets,
)
from .base import VideoPipeline
from .question_answering import VideoQuestionAnsweringPipeline
from .task import Arguments, VideoTask, checked_questions, checked_videos


@dataclass(frozen=True)
class TrackingRow:
    """One input, checked. The fields after `questions` are the call's options."""

    stretch: Stretch
    questions: list[str]
    fps: float | None
    fill: str
    options: TrackingOptions
    max_new_tokens: int


class GroundedVideoQuestionAnsweringPipeline(VideoTask[TrackingRow], VideoPipeline):
    """Answers a question about a video, and tracks the answer through it.

    The model is a GroundedQA, a TubeDETR alone, or any model that answers questions. The last kind is paired with
    `grounder`: the Hub id or folder of an open-vocabulary detector or a TubeDETR. `shortcuts` is for the answerer.
    `index` is the folder of the search index, which says where to look in a video of over a minute.

    Example:
        >>> track = pipeline("grounded-video-question-answering")
        >>> track("clip.mp4", "Track the dog.")[0].keys()
        dict_keys(['answer', 'tracks'])
    """

    defaults = {"fill": "interpolate", "threshold": 0.09, "masks": False, "max_new_tokens": 16}
    row_fields = ("video", "question", "start", "end", "frame_rate")

    def __init__(
        self,
        *args: Any,
        grounder: str | None = None,
        shortcuts: bool = True,
        index: str | os.PathLike | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.index = index
        model, processor = self.model, self.processor
        self.qa = (
            VideoQuestionAnsweringPipeline(
                model, processor=processor, device=self.device, shortcuts=shortcuts, index=index
            )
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
        tracker_class = TrainedTracker if isinstance(model, VideoPreTrainedModel) else ZeroShotTracker
        self.grounder = tracker_class(model, processor)
        if self.qa and isinstance(self.grounder, ZeroShotTracker):
            # On a long video, both search the index. One copy of its encoder serves them.
            self.qa.index = VideoIndex(index, self.grounder.encoder)

    def __call__(self, video: Any = None, question: str | Sequence[str] | None = None, **options: Any) -> Any:
        """
        Args:
            video: Anything that `load_video` takes, or a dict with `video` and `question`, or many of either.
            question: One question or a list.
            start, end: The part of the video to use, in seconds.
            fps: Frames that the grounder reads for each second. By default 5, or a TubeDETR's own rate.
            num_frames: Frames that the answerer reads. By default, its own sampling.
            fill: Frames between those read get a box by `"interpolate"`, or by `"repeat"` as in the paper.
            threshold: The score that a track needs, from 0 to 1. 0.09 by default. A TubeDETR gives no scores.
            masks: Also give each track `masks`, one for each box, which `decode_mask` turns into arrays.
            frame_rate, errors: As for question answering.

        Returns:
            `[{"answer", "tracks"}]`, or one such list for each question. A track has a `label`, a `score`, and for each
            frame in which it is seen, `frame_ids`, `timestamps` and `boxes`: x1, y1, x2, y2 in pixels as displayed.
        """
        return self._run(video, options, question=question)

    def preprocess(self, arguments: Arguments) -> TrackingRow:
        # `fps` is for the grounder and `num_frames` for the answerer, so they can be given together.
        stretch, *others = checked_videos({**arguments, "fps": None})
        if others:
            raise ValueError("Tracking takes one video for each question.")
        fill = arguments["fill"]
        if fill not in FILLS:
            raise ValueError(f"fill must be {' or '.join(FILLS)}, got {fill!r}.")
        threshold = arguments["threshold"]
        if not (isinstance(threshold, Real) and 0 < float(threshold) <= 1):
            raise ValueError(f"threshold must be above 0 and at most 1, got {threshold!r}.")
        masks = arguments["masks"]
        if not isinstance(masks, bool):
            raise ValueError(f"masks must be True or False, got {masks!r}.")
        if masks and isinstance(self.grounder, TrainedTracker):
            raise ValueError(f"A TubeDETR gives only boxes. For masks, use grounder={DEFAULT_DETECTOR!r}.")
        return TrackingRow(
            stretch,
            checked_questions(arguments),
            fps=Sampling(fps=arguments["fps"]).fps,
            fill=fill,
            options=TrackingOptions(float(threshold), masks),
            max_new_tokens=arguments["max_new_tokens"],
        )

    def _forward(self, rows: Sequence[TrackingRow]) -> Generator[list[Any] | Failure]:
        """Rows on one stretch of video are tracked together, so that its frames are read once."""
        return run_grouped(rows, lambda row: row.stretch.key, self._track_in_order)

    def _track_in_order(self, rows: Sequence[TrackingRow]) -> Generator[list[Any] | Failure]:
        for _, group in groupby(rows, lambda row: row.stretch.key):
            yield from self._track_rows(list(group))

    def _track_rows(self, rows: Sequence[TrackingRow]) -> list[list[Any] | Failure]:
        try:
            results = iter(self._track(rows[0], [question for row in rows for question in row.questions]))
        except REQUEST_ERRORS as error:
            if len(rows) == 1 or isinstance(error, VideoError):
                return [Failure(error)] * len(rows)
            # One bad question must not cost the others their tracks.
            return [outcome for row in rows for outcome in self._track_rows([row])]
        return [[[next(results)] for _ in row.questions] for row in rows]

    def _track(self, row: TrackingRow, questions: list[str]) -> list[dict[str, Any]]:
        with open_source(row.stretch.video, row.stretch.frame_rate) as source:
            if isinstance(self.grounder, TrainedTracker):
                return self._track_trained(self.grounder, source, questions, row)
            return self._track_zero_shot(self.grounder, source, questions, row)

    def _track_trained(
        self, tracker: TrainedTracker, source: VideoSource, questions: list[str], row: TrackingRow
    ) -> list[dict[str, Any]]:
        answers = self._answers_for_trained(source, questions, row)
        queries = list(map(Query, questions, answers, strict=True))
        with open_video(source) as video:
            tubes = tracker.track(video, self._sampled(video, row), queries)
        return [_result(answer, own_tubes, video, row) for answer, own_tubes in zip(answers, tubes, strict=True)]

    def _track_zero_shot(
        self, tracker: ZeroShotTracker, source: VideoSource, questions: list[str], row: TrackingRow
    ) -> list[dict[str, Any]]:
        phrases = self._phrases(source, questions, row)
        targets = [target for phrase in phrases for target in split_targets(phrase)]
        with open_video(source) as video:
            sampled = self._sampled(video, row)
        frames = range(sampled[0], sampled[-1] + 1)
        times = video.timeline.frame_times
        if times[frames[-1]] - times[frames[0]] > LONG_VIDEO_SECONDS:
            stretch = Stretch(source, start=row.stretch.start, end=row.stretch.end)
            collection = VideoIndex(self.index, tracker.encoder).collection([stretch], speech=False)
            places = {target: indexed_places(collection, target, video.timeline, frames) for target in targets}
        else:
            places = dict.fromkeys(targets, everywhere(frames))

        # The index may have read the file in between, so it is opened afresh.
        with open_video(source) as video:
            found = tracker.track(video, sampled, places, row.options)
        results = []
        for phrase in phrases:
            tubes = [tube for target in split_targets(phrase) for tube in found[target]]
            results.append(_result(phrase_of(phrase), tubes, video, row))
        return results

    def _sampled(self, video: Video, row: TrackingRow) -> np.ndarray:
        return sample_frames(
            video, self.grounder.default_fps, fps=row.fps, start=row.stretch.start, end=row.stretch.end
        )

    def _answers_for_trained(self, video: VideoSource, questions: list[str], row: TrackingRow) -> list[str]:
        """A trained grounder takes our own models' answers as they stand, as it was trained to."""
        if self.qa is None:
            return [""] * len(questions)
        if self.qa.short_answer_prompt:
            return list(map(phrase_of, self._phrases(video, questions, row)))
        return self._ask(self.qa, video, questions, row)

    def _phrases(self, video: VideoSource, questions: list[str], row: TrackingRow) -> list[Reading]:
        """What each question is after. The answerer is asked only where the question itself does not say."""
        reader = phrase_reader()
        phrases = [reader.read(question) for question in questions]
        unnamed = [index for index, phrase in enumerate(phrases) if needs_answer(phrase)]
        if self.qa and unnamed:
            prompts = [_prompt(questions[index], phrases[index], self.qa.short_answer_prompt) for index in unnamed]
            for index, answer in zip(unnamed, self._ask(self.qa, video, prompts, row), strict=True):
                phrases[index] = choose_phrase(phrases[index], reader.read(answer, is_answer=True))
        return phrases

    def _ask(
        self, qa: VideoQuestionAnsweringPipeline, video: VideoSource, prompts: list[str], row: TrackingRow
    ) -> list[str]:
        if only_captions(qa.model):
            raise ValueError(
                f"{qa.model.name_or_path or 'The model'} was trained only to caption, and cannot say what to "
                'track. Use another model, or name the target, as in "Track the dog."'
            )
        results = qa(
            video,
            prompts,
            start=row.stretch.start,
            end=row.stretch.end,
            num_frames=row.stretch.num_frames,
            max_pixels=row.stretch.max_pixels,
            max_new_tokens=row.max_new_tokens,
        )
        # An answer with no moments only says that nothing was found, and names nothing to track.
        return [best["answer"] if best["moments"] else "" for (best,) in results]


def _result(answer: str, tubes: list[Tube], video: Video, row: TrackingRow) -> dict[str, Any]:
    return {"answer": answer, "tracks": [make_track(tube, video, row.fill, row.options.masks) for tube in tubes]}


def _prompt(question: str, reading: Reading, short_answer_prompt: str) -> str:
    """Our own models learned these questions as they stand. A Hub model must be asked, and told to be brief."""
    if not short_answer_prompt:
        return question
    if reading.words and not reading.is_question:
        question = f"What is the {phrase_of(reading)}?"
    return f"{question} {short_answer_prompt}"
