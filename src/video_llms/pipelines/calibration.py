"""Discount the choices that a model would give whatever the video shows (after Zhao et al., 2021)."""

from collections.abc import Sequence
from functools import cached_property

import torch
from cachetools import LRUCache
from transformers import PreTrainedModel

from ..models.processing import Prompter
from .branches import Branch, brancher_for
from .prefix import VideoPrefix
from .search import Spellings, score_choices

# Less than 1, because a model's leanings also hold its common sense. Chosen on training and validation clips.
WEIGHT = 0.75
REMEMBERED_QUESTIONS = 256


class BlindScores:
    """What the model, with its weights as they are now, makes of each question's choices given one grey frame."""

    def __init__(self, model: PreTrainedModel, prompter: Prompter) -> None:
        self.model, self.prompter = model, prompter
        self._known: LRUCache = LRUCache(REMEMBERED_QUESTIONS)

    def discounts(self, questions: Sequence[tuple[str, Spellings]]) -> list[torch.Tensor]:
        """For each prompt and its choices, what to take from their log probabilities."""
        keys = [(prompt, *choices) for prompt, choices in questions]
        scores = {key: self._known[key] for key in keys if key in self._known}
        if new := {key: question for key, question in zip(keys, questions, strict=True) if key not in scores}:
            steps = [((Branch(), self.prompter.encode_question(prompt)), choices) for prompt, choices in new.values()]
            scores.update(zip(new, score_choices(brancher_for(self.model, self._prefix), steps), strict=True))
            self._known.update(scores)
        return [WEIGHT * scores[key] for key in keys]

    @cached_property
    def _prefix(self) -> VideoPrefix:
        frames = self.prompter.read_video(torch.full((1, 3, 64, 64), 128, dtype=torch.uint8))
        return VideoPrefix.encode(self.model, self.prompter.encode_video(frames))
