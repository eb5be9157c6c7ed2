"""The reference back end: the model's own processor and `generate`, for one request at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from transformers import BatchFeature

from ..cache import count_bytes
from ..generation import write_answers
from ..prompts import Prompt
from ..prompts.base import ReadVideos
from ..requests import Outcome, Request
from .local import LocalBackend, spelling_log_probability
from .prefix import cast_pixels
from .tasks import Task


@dataclass(frozen=True, eq=False)
class DecodedVideos:
    """Only decoding is shared. The model encodes the frames again for each question.

    Attributes:
        num_tokens: What the videos add to the length of a prompt.
    """

    frames: ReadVideos
    num_tokens: int

    @property
    def nbytes(self) -> int:
        return count_bytes(self.frames)


class GenerateBackend(LocalBackend[DecodedVideos]):
    def encode_videos(self, prompt: Prompt, frames: ReadVideos) -> DecodedVideos:
        inputs = self.prompts.whole_inputs(prompt, frames, self.model.device)
        return DecodedVideos(frames, inputs["input_ids"].shape[1] - prompt.text_tokens)

    def count_prompt_tokens(self, task: Task[DecodedVideos]) -> int:
        if self.model.config.is_encoder_decoder:
            return 0
        return task.encoded_video.num_tokens + task.prompt.text_tokens

    def write(self, tasks: Sequence[Task[DecodedVideos]], request: Request) -> list[Outcome]:
        outcomes = []
        for task in tasks:
            outcomes += write_answers(self.model, self._inputs(task), self.prompts, request, [task.request.listener])
        return outcomes

    def score_spellings(self, tasks: Sequence[Task[DecodedVideos]]) -> list[float]:
        scores = []
        for task in tasks:
            inputs = self._inputs(task)
            for spellings in task.choices:
                scores += [self._score(inputs, spelling) for spelling in spellings]
        return scores

    def _inputs(self, task: Task[DecodedVideos]) -> BatchFeature:
        inputs = self.prompts.whole_inputs(task.prompt, task.encoded_video.frames, self.model.device)
        return cast_pixels(inputs, self.model.dtype)

    def _score(self, inputs: BatchFeature, spelling: list[int]) -> float:
        """Make `generate` write the spelling, and add up what the model thought of each token."""
        prompt_length = 1 if self.model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        output = self.model.generate(
            **inputs,
            prefix_allowed_tokens_fn=lambda _, token_ids: [spelling[len(token_ids) - prompt_length]],
            max_new_tokens=len(spelling),
            do_sample=False,
            num_beams=1,
            use_cache=True,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return spelling_log_probability(torch.cat(output.logits), spelling)
