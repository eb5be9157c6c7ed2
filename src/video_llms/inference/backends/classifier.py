"""The back end for a head that picks one of a fixed set of answers."""

from collections.abc import Sequence

import torch

from ...models.processing import pad_tokens
from ..requests import Answer, Outcome, Request, Result
from .encoder_decoder import EmbeddedVideo, EncoderDecoderBackend
from .tasks import Task


class ClassifierBackend(EncoderDecoderBackend):
    """It has a classifier in place of the decoder. A choice is spelt with one token: the number of its class."""

    def write(self, tasks: Sequence[Task[EmbeddedVideo]], request: Request) -> list[Outcome]:
        outcomes: list[Outcome] = []
        labels = self.model.config.id2label
        for task in tasks:
            best = self._log_probabilities(task).exp().topk(min(request.generation.top_k, len(labels)))
            pairs = zip(best.indices.tolist(), best.values.tolist(), strict=True)
            outcomes.append(Result(tuple(Answer(labels[index], probability) for index, probability in pairs)))
        return outcomes

    def score_spellings(self, tasks: Sequence[Task[EmbeddedVideo]]) -> list[float]:
        scores = []
        for task in tasks:
            classes = [spelling[0] for spellings in task.choices for spelling in spellings]
            scores += self._log_probabilities(task)[classes].tolist()
        return scores

    def _log_probabilities(self, task: Task[EmbeddedVideo]) -> torch.Tensor:
        text = pad_tokens([task.prompt.suffix_ids], padding=0)
        inputs = {name: value.to(self.model.device) for name, value in text.items()}
        return self.model.classify(task.encoded_video.features, **inputs)[0].float().log_softmax(-1)
