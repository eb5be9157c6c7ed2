"""The fast back end for our models with a separate decoder, which writes for several videos in one batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch

from ...models.encoder_decoder import Memory
from ...models.processing import pad_tokens
from ..cache import count_bytes
from ..generation import write_answers
from ..prompts import Prompt
from ..prompts.base import ReadVideos
from ..requests import Outcome, Request
from .local import LocalBackend, spelling_log_probability
from .tasks import Task, listeners_of, passes


@dataclass(frozen=True, eq=False)
class EmbeddedVideo:
    features: Any  # what the model's `embed_video` returned

    @property
    def nbytes(self) -> int:
        return count_bytes(self.features)


class EncoderDecoderBackend(LocalBackend[EmbeddedVideo]):
    def encode_videos(self, prompt: Prompt, frames: ReadVideos) -> EmbeddedVideo:
        inputs = self.prompts.prefix_inputs(prompt, frames, self.model.device)
        return EmbeddedVideo(self.model.read_video(**inputs))

    def count_prompt_tokens(self, task: Task[EmbeddedVideo]) -> int:
        return 0  # the decoder has its whole context for the answer

    def write(self, tasks: Sequence[Task[EmbeddedVideo]], request: Request) -> list[Outcome]:
        inputs = {"encoder_outputs": self._encode_questions(tasks)}
        return write_answers(self.model, inputs, self.prompts, request, listeners_of(tasks))

    def score_spellings(self, tasks: Sequence[Task[EmbeddedVideo]]) -> list[float]:
        memory = self._encode_questions(tasks)
        spellings_by_row = []
        for row, task in enumerate(tasks):
            spellings_by_row += [(row, spelling) for spellings in task.choices for spelling in spellings]

        scores = []
        for batch in passes(spellings_by_row, [len(spelling) for _, spelling in spellings_by_row]):
            rows = torch.tensor([row for row, _ in batch], device=self.model.device)
            labels = pad_tokens([spelling for _, spelling in batch], padding=0)["input_ids"].to(self.model.device)
            logits = self.model.decode(memory.select(rows), self.model.shift_right(labels), None)
            for own_logits, (_, spelling) in zip(logits, batch, strict=True):
                scores.append(spelling_log_probability(own_logits[: len(spelling)], spelling))
        return scores

    def _encode_questions(self, tasks: Sequence[Task[EmbeddedVideo]]) -> Memory:
        """Videos can differ in length, so each one's questions are encoded apart, and the results are padded."""
        rows = []
        for video, group in groupby(tasks, key=lambda task: task.encoded_video):
            # The attention mask hides the padding, whatever token it is.
            text = pad_tokens([task.prompt.suffix_ids for task in group], padding=0)
            input_ids = text["input_ids"].to(self.model.device)
            attention_mask = text["attention_mask"].to(self.model.device)
            memory = self.model.encode(video.features, input_ids, attention_mask, input_ids.new_zeros(len(input_ids)))
            rows += [memory.select(row) for row in range(len(input_ids))]
        return Memory.stack(rows)
