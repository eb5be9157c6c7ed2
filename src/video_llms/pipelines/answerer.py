"""Answer any number of questions from one reading of a video."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedModel

from ..media import VideoSource
from ..models.processing import Prompter
from .branches import Brancher, Step
from .cpu_kernels import FastCpuKernels
from .search import Answer, BeamSearch, score_choices
from .video_store import VideoStore


class Question(NamedTuple):
    prompt: str  # from `Answerer.prompt`
    choices: tuple[str, ...] | None = None
    transcript: str | None = None


class Job(NamedTuple):
    """Questions on one stretch of one video."""

    video: VideoSource
    sampling: dict[str, Any]
    questions: Sequence[Question]


class Batch(NamedTuple):
    """Questions that run together. Each has a step, after which the model's answer begins."""

    brancher: Brancher
    steps: Sequence[Step]
    prefix_ids: torch.Tensor


class Answerer(ABC):
    max_length: int

    def __init__(self, model: PreTrainedModel, prompter: Prompter, cache_bytes: int) -> None:
        self.model, self.prompter = model, prompter
        self.videos = VideoStore(prompter.read_video, cache_bytes)
        self._lock = threading.Lock()
        self._weights: int | None = None

    def prompt(self, question: str, choices: Sequence[str] | None = None) -> str:
        """What the model will be asked. Refuses a question that is too long, before any video is read."""
        # The choices themselves stay out of the prompt: a small model picks by their place in a list, not by the video.
        prompt = f"{question} {self.prompter.short_answer_prompt if choices else ''}".strip()
        if (length := len(self.prompter.encode_question(prompt))) > self.max_length:
            raise ValueError(f"The question is too long: {length:,} tokens, and the model takes {self.max_length:,}.")
        return prompt

    def answer(
        self,
        jobs: Sequence[Job],
        *,
        top_k: int,
        max_new_tokens: int,
        batch_size: int,
        num_beams: int | None = None,
        on_text: Callable[[str], None] | None = None,
    ) -> list[list[Answer]]:
        """The `top_k` answers to each question of each job, in one list. `on_text` is as for `BeamSearch.run`."""
        settings = self.model.generation_config
        width = max(top_k, num_beams or settings.num_beams or 1)
        questions = [question for job in jobs for question in job.questions]
        spellings = {
            choices: {choice: self.prompter.encode_choice(choice) for choice in choices}
            for choices in {question.choices for question in questions}
            if choices
        }
        lengths = {choices: max(len(ids) for ways in it.values() for ids in ways) for choices, it in spellings.items()}

        def answer_length(job: Job) -> int:
            return max(lengths[it.choices] if it.choices else max_new_tokens for it in job.questions)

        def answer_batch(batch: Batch, choices: list[Any]) -> list[list[Answer]]:
            closed = [(step, spellings[own]) for step, own in zip(batch.steps, choices, strict=True) if own]
            chosen = iter(score_choices(batch.brancher.fork(), closed) if closed else ())
            search = BeamSearch(width, max_new_tokens, settings, self.prompter.decode_answer, batch.prefix_ids)
            open_steps = [step for step, own in zip(batch.steps, choices, strict=True) if not own]
            written = iter(search.run(batch.brancher, open_steps, on_text))
            return [next(chosen if own else written)[:top_k] for own in choices]

        answers: list[list[Answer]] = []
        with self._lock, torch.no_grad(), self._kernels_for_current_weights():
            for batch in self._batches(jobs, max(batch_size // width, 1), answer_length):
                asked = questions[len(answers) : len(answers) + len(batch.steps)]
                answers += answer_batch(batch, [question.choices for question in asked])
        return answers

    @abstractmethod
    def _batches(self, jobs: Sequence[Job], size: int, answer_length: Callable[[Job], int]) -> Iterator[Batch]:
        """The jobs' questions in order, at most `size` at a time."""

    def read_ahead(self, video: VideoSource, sampling: dict[str, Any]) -> None:
        with self._lock:
            self.videos.read_ahead(video, sampling)

    def _reading_ahead(self, jobs: Sequence[Job]) -> Iterator[Job]:
        for job, following in zip_longest(jobs, jobs[1:]):
            if following and following.video is not job.video:
                self.videos.read_ahead(following.video, following.sampling)
            yield job

    def _kernels_for_current_weights(self) -> FastCpuKernels:
        """Training, moving or casting the model makes both the kept encodings and the int8 copies stale."""
        weights = hash(tuple(map(_signature, self.model.eval().parameters())))
        if weights != self._weights:
            self.videos.clear()
            int8_model = self.model if getattr(self.prompter, "shortcuts", False) else None
            self._weights, self._kernels = weights, FastCpuKernels(int8_model)
        return self._kernels


def _signature(weight: torch.Tensor) -> tuple:
    """A write through `.data`, as in merging an adapter, leaves the version alone. On a CPU a sample is cheap."""
    sample = weight.flatten()[:8].tolist() if weight.is_cpu and weight.ndim == 2 else ()
    return weight.data_ptr(), weight.is_inference() or weight._version, *sample
