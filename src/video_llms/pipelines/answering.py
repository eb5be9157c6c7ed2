"""What question answering and captioning share: both are requests to an engine."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import islice
from typing import Any

from ..inference import DEFAULT_CACHE_BYTES, Engine, Failure, local_engine
from ..search import Answerer, Findings, Question, VideoIndex
from .arguments import make_questions
from .base import VideoPipeline
from .task import Arguments, VideoTask

ANSWERING_DEFAULTS = {
    "top_k": 1,
    "num_beams": None,
    "max_new_tokens": None,
    "do_sample": None,
    "temperature": None,
    "top_p": None,
    "generate_kwargs": None,
    "schema": None,
    "system": None,
    "history": None,
    "transcript": None,
}


class AnsweringTask(VideoTask[list[Question]]):
    """
    Attributes:
        text_key: What a result calls its text.
        gives_moments: Whether a result names the moments that it rests on.
    """

    engine: Engine
    index: VideoIndex
    text_key: str
    gives_moments: bool

    @cached_property
    def answerer(self) -> Answerer:
        return Answerer(self.engine, self.index)

    @property
    def caption_prompt(self) -> str:
        """The question that asks this model for a caption."""
        return self.engine.caption_prompt

    @property
    def short_answer_prompt(self) -> str:
        """What to add to a question to get a bare answer. It is empty for a model that needs no telling."""
        return self.engine.short_answer_prompt

    def clear_cache(self) -> None:
        """Free the encoded videos that were kept for later calls."""
        self.engine.clear_cache()
        self.index.clear_cache()

    def _questions(self, arguments: Arguments, texts: list[str]) -> list[Question]:
        questions = make_questions(arguments, texts, self.gives_moments)
        for question in questions:
            self.engine.check(question.request)
        return questions

    def _forward(self, rows: Sequence[list[Question]]) -> Generator[list[Any] | Failure]:
        with closing(self.answerer.run([question for questions in rows for question in questions])) as outcomes:
            for questions in rows:
                own = list(islice(outcomes, len(questions)))
                failures = [outcome for outcome in own if isinstance(outcome, Failure)]
                if failures:
                    yield failures[0]
                else:
                    yield [self._as_dicts(outcome) for outcome in own if isinstance(outcome, Findings)]

    def _as_dicts(self, findings: Findings) -> list[dict[str, Any]]:
        results = []
        for answer in findings.answers:
            result = {self.text_key: answer.text, "score": answer.score, "finish_reason": answer.finish_reason}
            results.append(result | {"moments": moments_as_dicts(findings)} if self.gives_moments else result)
        return results


class AnsweringPipeline(AnsweringTask, VideoPipeline):
    """
    Args:
        cache_bytes: The most memory that encoded videos may take between calls. The last video is always kept.
        shortcuts: Whether SmolVLM models leave out spare frames and use int8.
        calibrate: With False, `choices` are ranked by the plain probability of their words: they are not listed in the
            prompt, and the model's prior is not taken off. One of our trained models then gives its plain scores.
        backend: `"generate"` calls the model's own `generate` on each whole prompt. It is slower, with equal answers.
        videos_per_batch: How many videos' questions run together. By default 16 on an accelerator, and 1 on a CPU.
        index: The folder in which long videos' index is kept. By default, it is in the Hugging Face cache.
        search_model: The dual encoder that finds moments. SigLIP 2 by default.
    """

    def __init__(
        self,
        *args: Any,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
        shortcuts: bool = True,
        calibrate: bool = True,
        backend: str = "auto",
        videos_per_batch: int | None = None,
        index: str | os.PathLike | None = None,
        search_model: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.index = VideoIndex(index, search_model, self.device)
        self.engine = local_engine(
            self.model,
            self.processor,
            backend=backend,
            cache_bytes=cache_bytes,
            shortcuts=shortcuts,
            calibrate=calibrate,
            videos_per_batch=videos_per_batch,
        )


def moments_as_dicts(findings: Findings) -> list[dict[str, float]]:
    has_several_videos = any(moment.video for moment in findings.moments)
    moments = []
    for moment in findings.moments:
        times = {"start": round(moment.start, 3), "end": round(moment.end, 3)}
        moments.append({"video": moment.video} | times if has_several_videos else times)
    return moments
