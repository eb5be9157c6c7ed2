"""Follow the answers inside `generate`, to score them and to end those that loop.

`output_scores` would keep the whole vocabulary's scores for every step, which takes gigabytes for a batch of long
answers. This keeps one number for each sequence. It finds a sequence by its tokens, because beams change rows.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from transformers import LogitsProcessor, StoppingCriteria

from ..repetition import Loop, find_loop
from .listener import Listener
from .prompts import PromptBuilder


class StepProbabilities(LogitsProcessor):
    """Notes the model's latest probabilities, after any penalty or schema, and before the temperature."""

    input_ids: torch.Tensor
    log_probabilities: torch.Tensor

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.input_ids = input_ids
        self.log_probabilities = scores.log_softmax(-1)
        return scores


class AnswerTracker(StoppingCriteria):
    """`generate` shows a stopping criterion every sequence that it has just extended, under any kind of search.

    Args:
        listeners: One for each prompt. It hears of its prompt's first sequence after each step, and can end them all.
        is_draft: Whether the text that they hear may still be replaced.

    Attributes:
        probabilities: Must be the last logits processor.
        on_end: If set, it gets a prompt's index and its answer at the step where that ends. Not for a beam search.
    """

    def __init__(
        self,
        prompts: PromptBuilder,
        listeners: Sequence[Listener | None],
        prompt_length: int,
        stops_loops: bool,
        is_draft: bool,
    ) -> None:
        self.prompts = prompts
        self.listeners = listeners
        self.is_draft = is_draft
        self.num_prompts = len(listeners)
        self.prompt_length = prompt_length
        self.end_token_ids = prompts.end_token_ids
        self.stops_loops = stops_loops
        self.probabilities = StepProbabilities()
        self.on_end: Callable[[int, list[int]], None] | None = None
        self._ended_prompts: set[int] = set()
        self._stopped_lengths: dict[int, int] = {}
        self._log_probabilities: dict[int, float] = {}
        self._loops: dict[int, Loop] = {}

    def __call__(self, input_ids: torch.Tensor, scores: Any, **kwargs: Any) -> torch.Tensor:
        parents = self._answers(self.probabilities.input_ids)
        row_of = {_key(index, token_ids): row for row, (index, token_ids) in enumerate(parents)}
        answers = self._answers(input_ids)
        parent_keys = [_key(index, token_ids[:-1]) for index, token_ids in answers]
        parent_rows = [row_of[key] for key in parent_keys]
        last_steps = self.probabilities.log_probabilities[parent_rows, input_ids[:, -1]].tolist()

        self._tell_listeners(answers)
        must_end = []
        for (index, token_ids), parent_key, last_step in zip(answers, parent_keys, last_steps, strict=True):
            key = _key(index, token_ids)
            self._log_probabilities[key] = self._log_probabilities.get(parent_key, 0.0) + last_step
            if self.stops_loops and (loop := find_loop(token_ids, self.prompts.decode_answer)):
                self._loops[key] = loop
            must_end.append(key in self._loops or index in self._stopped_lengths)
            has_ended = must_end[-1] or token_ids[-1] in self.end_token_ids
            if self.on_end and has_ended and index not in self._ended_prompts:
                self._ended_prompts.add(index)
                self.on_end(index, token_ids)
        return torch.tensor(must_end, device=input_ids.device)

    def find_end(self, index: int, token_ids: list[int]) -> tuple[int, Loop | None]:
        """The length of an answer to prompt `index`, without its padding, and the loop that ended it, if one did."""
        for length, token_id in enumerate(token_ids, 1):
            loop = self._loops.get(_key(index, token_ids[:length])) if self._loops else None
            if loop or token_id in self.end_token_ids or length == self._stopped_lengths.get(index):
                return length, loop
        return len(token_ids), None

    def score(self, index: int, token_ids: list[int]) -> float:
        """The geometric mean of the tokens' probabilities."""
        total = self._log_probabilities.get(_key(index, token_ids), -math.inf)
        return 0.0 if math.isnan(total) else math.exp(total / len(token_ids))

    def _tell_listeners(self, answers: list[tuple[int, list[int]]]) -> None:
        rows_per_prompt = len(answers) // self.num_prompts
        for index, token_ids in answers[::rows_per_prompt]:
            listener = self.listeners[index]
            if listener is None or index in self._stopped_lengths:
                continue
            # A sequence that has ended is padded with an end token while the others go on.
            if token_ids[-1] not in self.end_token_ids:
                # A character of several bytes can be cut between two tokens.
                text = self.prompts.decode_answer(token_ids).rstrip("\N{REPLACEMENT CHARACTER}")
                listener.on_text(text, self.is_draft)
            if listener.should_stop:
                self._stopped_lengths[index] = len(token_ids)

    def _answers(self, input_ids: torch.Tensor) -> list[tuple[int, list[int]]]:
        """Each row's prompt, and its tokens after that. A prompt's rows lie together."""
        rows_per_prompt = len(input_ids) // self.num_prompts
        rows = input_ids[:, self.prompt_length :].tolist()
        return [(row // rows_per_prompt, token_ids) for row, token_ids in enumerate(rows)]


def _key(index: int, token_ids: list[int]) -> int:
    """A hash, because keeping every step's tokens would take memory that grows with the square of the length."""
    return hash((index, *token_ids))
