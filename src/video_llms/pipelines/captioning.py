"""The `video-captioning` pipeline."""

import math
from collections.abc import Iterator
from itertools import tee
from numbers import Real
from typing import Any

from ..media import VideoSource, open_source, video_duration
from .base import Request
from .question_answering import VideoQuestionAnsweringPipeline
from .search import Answer

MIN_WINDOW_SECONDS = 0.1


class VideoCaptioningPipeline(VideoQuestionAnsweringPipeline):
    """Captions videos, with a Hub video-language model or one of ours.

    Example:
        >>> pipeline("video-captioning")("clip.mp4")[0].keys()
        dict_keys(['caption', 'score'])
    """

    defaults = {name: it for name, it in VideoQuestionAnsweringPipeline.defaults.items() if name != "choices"}
    row_fields = ("video", "transcript", "start", "end")

    def __call__(self, video: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """Takes what the question-answering pipeline takes, without questions and choices.

        Returns:
            `top_k` of `{"caption", "score"}`, best first. For many inputs, a list of these or an iterator over them.
        """
        return self._run(video, options, question=self.answerer.prompter.caption_prompt)

    def windows(self, video: VideoSource, every: float, **options: Any) -> Iterator[dict[str, Any]]:
        """Caption each `every` seconds, in constant memory. Yields `{"start", "end", "caption", "score"}`."""
        if not (isinstance(every, Real) and MIN_WINDOW_SECONDS <= every < math.inf):
            raise ValueError(f"every must be a number of seconds, {MIN_WINDOW_SECONDS} or more, got {every!r}.")
        if options.get("transcript"):
            raise ValueError("One transcript cannot serve every window. Put a subtitle file beside the video.")
        with open_source(video) as opened:
            start, end = options.pop("start", None) or 0.0, options.pop("end", None)
            end = video_duration(opened, start, end)
            # A sliver at the end goes with the window before it.
            count = max(math.ceil((end - start - min(every / 4, 0.5)) / every), 1)
            edges = ((start + every * it, end if it == count - 1 else start + every * (it + 1)) for it in range(count))
            windows, inputs = tee({"start": round(first, 6), "end": round(last, 6)} for first, last in edges)
            # One at a time, so that each is given as soon as it is ready.
            results = self(({"video": opened, **it} for it in inputs), **{"batch_size": 1} | options)
            yield from (window | captions[0] for window, captions in zip(windows, results, strict=True))

    def postprocess(self, answers: list[list[Answer]], request: Request) -> Any:
        return [{"caption": answer["answer"], "score": answer["score"]} for answer in answers[0]]
