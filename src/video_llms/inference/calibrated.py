"""Give a trained model's answers the scores of its `Calibration`."""

from dataclasses import replace
from typing import Any

import torch
from transformers import BatchFeature

from ..models.calibration import Calibration
from .requests import Answer, Outcome, Request, Result

MIN_CHOICE_WEIGHT = 0.01  # so that the choices keep their order


class Calibrator:
    """
    Args:
        caption_prompt: A caption is never exactly right, so its score gets no Platt scaling.
    """

    def __init__(self, model: Any, calibration: Calibration, caption_prompt: str) -> None:
        self.model = model
        self.calibration = calibration
        self.caption_prompt = caption_prompt

    def watch(self, frames: Any) -> tuple[BatchFeature, float]:
        """Run the frame encoder. Returns the video's inputs with features in place of pixels, and its familiarity."""
        inputs = self.model.precompute(**BatchFeature(dict(frames)).to(self.model.device))
        frame_vectors: torch.Tensor = self.model.frame_vectors(inputs["frame_features"])
        return BatchFeature(inputs), self.calibration.clip_familiarity(frame_vectors[0])

    def rescore(self, outcome: Outcome, request: Request, clip_familiarity: float) -> Outcome:
        if not isinstance(outcome, Result):
            return outcome
        question = request.messages[-1].text
        familiarity = clip_familiarity * self.calibration.question_familiarity(question)
        if request.choices:
            scores = self._choice_scores([answer.score or 0.0 for answer in outcome.answers], familiarity)
        elif question == self.caption_prompt:
            scores = [(answer.score or 0.0) * familiarity for answer in outcome.answers]
        else:
            scores = [self.calibration.score(_probability(answer), familiarity) for answer in outcome.answers]
        answers = [replace(answer, score=score) for answer, score in zip(outcome.answers, scores, strict=True)]
        return replace(outcome, answers=tuple(answers))

    def _choice_scores(self, probabilities: list[float], familiarity: float) -> list[float]:
        """They must sum to 1, so doubt moves them all towards an even share, until the best has its own score."""
        even = 1 / len(probabilities)
        best = max(probabilities)
        if best <= even:
            return probabilities
        weight = (self.calibration.score(best, familiarity) - even) / (best - even)
        weight = min(max(weight, MIN_CHOICE_WEIGHT), 1.0)
        return [even + weight * (probability - even) for probability in probabilities]


def _probability(answer: Answer) -> float:
    """That of the whole answer. Its plain score is a geometric mean over its tokens."""
    return (answer.score or 0.0) ** answer.num_tokens
