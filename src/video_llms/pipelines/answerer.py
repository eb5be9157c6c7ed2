"""Answer any number of questions from one reading of a video."""

import sys
import threading
from collections.abc import Sequence
from typing import Any

import torch
from cachetools import LRUCache
from transformers import PreTrainedModel, ProcessorMixin

from ..media import VideoSource, fingerprint, open_source
from ..models.hub import HubPrompter
from ..models.processing import Prompter
from .branches import brancher_for
from .cpu_kernels import FastCpuKernels
from .prefix import VideoPrefix
from .search import Answer, BeamSearch, batches, score_choices

DEFAULT_CACHE_BYTES = 256 * 2**20


class Answerer:
    """Keeps the most recently used videos' prefixes, up to `cache_bytes`, and always the last one."""

    def __init__(
        self, model: PreTrainedModel, processor: ProcessorMixin, cache_bytes: int = DEFAULT_CACHE_BYTES
    ) -> None:
        if not isinstance(cache_bytes, int) or cache_bytes < 1:
            raise ValueError(f"cache_bytes must be a whole number, 1 or more, got {cache_bytes!r}.")
        self.model = model
        self.prompter: Prompter = processor if isinstance(processor, Prompter) else HubPrompter(model, processor)
        self.max_length = getattr(model.config.get_text_config(), "max_position_embeddings", None) or sys.maxsize
        self._prefixes: LRUCache = LRUCache(cache_bytes, getsizeof=lambda prefix: min(prefix.nbytes, cache_bytes))
        self._lock = threading.Lock()

    def encode_question(self, question: str, choices: Sequence[str] | None = None) -> list[int]:
        # The choices themselves stay out of the prompt: a small model picks by their place in a list, not by the video.
        hint = self.prompter.short_answer_prompt if choices else ""
        token_ids = self.prompter.encode_question(f"{question} {hint}")
        self._check_length(0, len(token_ids), 0)
        return token_ids

    def answer(
        self,
        video: VideoSource,
        questions: Sequence[list[int]],
        *,
        sampling: dict[str, Any],
        choices: Sequence[str] | None,
        top_k: int,
        max_new_tokens: int,
        batch_size: int,
    ) -> list[list[Answer]]:
        """The `top_k` answers to each of the encoded `questions`."""
        spellings = {choice: self.prompter.encode_choice(choice) for choice in choices or ()}
        answer_length = max((len(ids) for variants in spellings.values() for ids in variants), default=max_new_tokens)
        with self._lock, torch.no_grad(), FastCpuKernels():
            prefix = self._prefix(video, sampling, max(map(len, questions)), answer_length)
            search = BeamSearch(
                top_k, max_new_tokens, self.model.generation_config, self.prompter.decode_answer, prefix.token_ids
            )
            answers = []
            for batch in batches(questions, len, max(batch_size // top_k, 1)):
                brancher = brancher_for(self.model, prefix)
                answers += score_choices(brancher, batch, spellings) if choices else search.run(brancher, batch)
        return [ranking[:top_k] for ranking in answers]

    def _prefix(self, video: VideoSource, sampling: dict[str, Any], question: int, answer: int) -> VideoPrefix:
        with open_source(video) as opened:
            key = (
                fingerprint(opened),
                *(item for item in sorted(sampling.items()) if item[1] is not None),
                self._weights(),
            )
            if prefix := self._prefixes.get(key):
                self._check_length(len(prefix.token_ids), question, answer)
                return prefix
            inputs = self.prompter.encode_video(opened, **sampling)
        self._check_length(inputs["input_ids"].shape[1], question, answer)
        prefix = self._prefixes[key] = VideoPrefix.encode(self.model.eval(), inputs)
        return prefix

    def _weights(self) -> int:
        """Changes when the model is trained, moved or cast, which makes the kept prefixes stale."""
        return hash(tuple((it.data_ptr(), it.is_inference() or it._version) for it in self.model.parameters()))

    def _check_length(self, video: int, question: int, answer: int) -> None:
        if question > self.max_length:
            raise ValueError(f"The question is too long: {question:,} tokens, and the model takes {self.max_length:,}.")
        if video + question + answer > self.max_length:
            raise ValueError(
                f"The prompt is too long: {video:,} tokens of video, {question:,} of question, {answer:,} of answer, "
                f"and the model takes {self.max_length:,}. Shorten the question, or lower num_frames or max_new_tokens."
            )
