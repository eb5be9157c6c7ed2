"""Answer any number of questions from one reading of a video."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedModel

from ..media import VideoSource
from ..models.card import TrainingRecord
from ..models.processing import Prompter
from .branches import Brancher, Step
from .calibration import BlindScores
from .cpu_kernels import FastCpuKernels
from .search import Answer, BeamSearch, Spellings, ranked, score_choices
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

    def __init__(self, model: PreTrainedModel, prompter: Prompter, cache_bytes: int, calibrate: bool) -> None:
        self.model, self.prompter, self._calibrate = model, prompter, calibrate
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

        def answer_batch(batch: Batch, asked: list[Question]) -> list[list[Answer]]:
            rows = list(zip(batch.steps, asked, strict=True))
            closed = [(step, it.prompt, spellings[it.choices]) for step, it in rows if it.choices]
            chosen = iter(self._choose(batch.brancher.fork(), closed) if closed else ())
            search = BeamSearch(width, max_new_tokens, settings, self.prompter.decode_answer, batch.prefix_ids)
            written = iter(search.run(batch.brancher, [step for step, it in rows if not it.choices], on_text))
            return [next(chosen if it.choices else written)[:top_k] for it in asked]

        answers: list[list[Answer]] = []
        with self._lock, torch.no_grad(), self._kernels_for_current_weights():
            for batch in self._batches(jobs, max(batch_size // width, 1), answer_length):
                answers += answer_batch(batch, questions[len(answers) : len(answers) + len(batch.steps)])
        return answers

    def _choose(self, brancher: Brancher, closed: Sequence[tuple[Step, str, Spellings]]) -> list[list[Answer]]:
        scores = score_choices(brancher, [(step, choices) for step, _, choices in closed])
        if self._blind:
            discounts = self._blind.discounts([(prompt, choices) for _, prompt, choices in closed])
            scores = [own - discount for own, discount in zip(scores, discounts, strict=True)]
        return [
            ranked(dict(zip(choices, own.softmax(0).tolist(), strict=True)))
            for (*_, choices), own in zip(closed, scores, strict=True)
        ]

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
        """Training, moving or casting the model makes the kept encodings, scores and int8 copies stale."""
        weights = hash(tuple(map(_signature, self.model.eval().parameters())))
        if weights != self._weights:
            self.videos.clear()
            # The odds that training on the user's data taught it are the true ones.
            calibrates = self._calibrate and not TrainingRecord.of(self.model).data
            self._blind = BlindScores(self.model, self.prompter) if calibrates else None
            int8_model = self.model if getattr(self.prompter, "shortcuts", False) else None
            self._weights, self._kernels = weights, FastCpuKernels(int8_model)
        return self._kernels


def _signature(weight: torch.Tensor) -> tuple:
    """A write through `.data`, as in merging an adapter, leaves the version alone. On a CPU a sample is cheap."""
    sample = weight.flatten()[:8].tolist() if weight.is_cpu and weight.ndim == 2 else ()
    return weight.data_ptr(), weight.is_inference() or weight._version, *sample
