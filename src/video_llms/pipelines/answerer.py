"""Answer any number of questions from one reading of a video."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from cachetools import LRUCache
from transformers import PreTrainedModel

from ..media import Clip, EncodedVideo, VideoSource, fingerprint
from ..models.processing import Prompter
from .branches import Brancher, Step
from .cpu_kernels import FastCpuKernels
from .search import Answer, BeamSearch, score_choices

DEFAULT_CACHE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Job:
    """Questions, from `Answerer.prompt`, on one stretch of one video."""

    video: VideoSource
    sampling: dict[str, Any]
    questions: Sequence[str]
    choices: tuple[str, ...] | None = None
    transcript: str | None = None


class Batch(NamedTuple):
    """Questions that run together. Each has a step, after which the model's answer begins."""

    brancher: Brancher
    steps: Sequence[Step]
    choices: tuple[str, ...] | None
    prefix_ids: torch.Tensor


class Answerer(ABC):
    """Keeps the most recently used videos' encodings, up to `cache_bytes`, and always the last one."""

    max_length: int

    def __init__(self, model: PreTrainedModel, prompter: Prompter, cache_bytes: int = DEFAULT_CACHE_BYTES) -> None:
        if not isinstance(cache_bytes, int) or cache_bytes < 1:
            raise ValueError(f"cache_bytes must be a whole number, 1 or more, got {cache_bytes!r}.")
        self.model, self.prompter = model, prompter
        self._videos: LRUCache = LRUCache(cache_bytes, getsizeof=lambda video: min(video.nbytes, cache_bytes))
        self._lock = threading.Lock()

    def prompt(self, question: str, choices: Sequence[str] | None = None) -> str:
        """What the model will be asked. Refuses a question that is too long, before any video is read."""
        # The choices themselves stay out of the prompt: a small model picks by their place in a list, not by the video.
        prompt = f"{question} {self.prompter.short_answer_prompt if choices else ''}".strip()
        if (length := len(self.prompter.encode_question(prompt))) > self.max_length:
            raise ValueError(f"The question is too long: {length:,} tokens, and the model takes {self.max_length:,}.")
        return prompt

    def answer(
        self, jobs: Sequence[Job], *, top_k: int, max_new_tokens: int, batch_size: int, num_beams: int | None = None
    ) -> list[list[Answer]]:
        """The `top_k` answers to each question of each job, in one list."""
        settings = self.model.generation_config
        width = max(top_k, num_beams or settings.num_beams or 1)
        spellings = {
            choices: {choice: self.prompter.encode_choice(choice) for choice in choices}
            for choices in {job.choices for job in jobs}
            if choices
        }

        def answer_length(job: Job) -> int:
            variants = spellings[job.choices].values() if job.choices else ()
            return max((len(token_ids) for spelling in variants for token_ids in spelling), default=max_new_tokens)

        answers = []
        with self._lock, torch.no_grad(), FastCpuKernels():
            self.model.eval()
            for batch in self._batches(jobs, max(batch_size // width, 1), answer_length):
                if batch.choices:
                    answers += score_choices(batch.brancher, batch.steps, spellings[batch.choices])
                else:
                    search = BeamSearch(width, max_new_tokens, settings, self.prompter.decode_answer, batch.prefix_ids)
                    answers += search.run(batch.brancher, batch.steps)
        return [ranking[:top_k] for ranking in answers]

    @abstractmethod
    def _batches(self, jobs: Sequence[Job], size: int, answer_length: Callable[[Job], int]) -> Iterator[Batch]:
        """The jobs' questions in order, at most `size` at a time."""

    def _remember(self, video: EncodedVideo | Clip, sampling: dict[str, Any], encode: Callable[[], Any]) -> Any:
        key = (fingerprint(video), *sorted(item for item in sampling.items() if item[1] is not None), self._weights())
        if key not in self._videos:
            self._videos[key] = encode()
        return self._videos[key]

    def _weights(self) -> int:
        """Changes when the model is trained, moved or cast, which makes the kept encodings stale."""
        return hash(tuple((it.data_ptr(), it.is_inference() or it._version) for it in self.model.parameters()))
