"""The answerer for models that read the video and the question as one prompt."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..media import open_source
from .answerer import Answerer, Batch, Job
from .branches import Branch, brancher_for
from .prefix import VideoPrefix
from .search import batches


class CausalAnswerer(Answerer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.max_length = getattr(self.model.config.get_text_config(), "max_position_embeddings", None) or sys.maxsize

    def _batches(self, jobs: Sequence[Job], size: int, answer_length: Callable[[Job], int]) -> Iterator[Batch]:
        for job in self._reading_ahead(jobs):
            questions = [self.prompter.encode_question(it.prompt, it.transcript) for it in job.questions]
            prefix = self._prefix(job, max(map(len, questions)), answer_length(job))
            for batch in batches(questions, len, size):
                steps = [(Branch(), question) for question in batch]
                yield Batch(brancher_for(self.model, prefix), steps, prefix.token_ids)

    def _prefix(self, job: Job, question: int, answer: int) -> VideoPrefix:
        def encode(frames: Any) -> VideoPrefix:
            inputs = self.prompter.encode_video(frames)
            self._check_length(inputs["input_ids"].shape[1], question, answer)
            return VideoPrefix.encode(self.model, inputs)

        with open_source(job.video) as video:
            prefix = self.videos.get(video, job.sampling, encode)
        self._check_length(len(prefix.token_ids), question, answer)
        return prefix

    def _check_length(self, video: int, question: int, answer: int) -> None:
        if video + question + answer > self.max_length:
            raise ValueError(
                f"The prompt is too long: {video:,} tokens of video, {question:,} of question, {answer:,} of answer, "
                f"and the model takes {self.max_length:,}. Shorten the question, or lower num_frames or max_new_tokens."
            )
