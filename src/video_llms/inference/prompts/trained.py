"""Prompts for our own architectures, whose processors own their text."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import BatchFeature, PreTrainedModel

from ...media import open_source
from ...models.processing import pad_tokens
from ..requests import Request, Stretch
from .base import Prompt, PromptBuilder, Spellings, check_frames_fit
from .sampling import OpenStretch


class TrainedPromptBuilder(PromptBuilder):
    """These models learned single questions on single videos, and are asked exactly as they were trained."""

    def __init__(self, model: PreTrainedModel, processor: Any) -> None:
        self.processor = processor
        self.name = model.name_or_path or type(model).__name__
        self.is_encoder_decoder = model.config.is_encoder_decoder
        self.caption_prompt = processor.caption_prompt
        self.short_answer_prompt = processor.short_answer_prompt
        self.tokenizer = processor.tokenizer
        self.end_token_ids = np.ravel(model.generation_config.eos_token_id).tolist() if model.can_generate() else []
        self.context_length = processor.max_length

    def build(self, request: Request) -> Prompt:
        if len(request.messages) > 1:
            raise ValueError(
                f"{self.name} was trained on single questions, so it takes no history and no system prompt. "
                "Use a Hub chat model for those."
            )
        if len(request.videos) > 1:
            raise ValueError(f"{self.name} takes one video for each question. A Hub chat model takes several videos.")
        if request.videos[0].max_pixels is not None:
            raise ValueError(f"{self.name} reads every frame at one size, so max_pixels does not apply to it.")
        question_ids = self.processor.encode_question(request.messages[0].text, request.transcript)
        return Prompt(question_ids, text_tokens=len(question_ids))

    def read_videos(self, videos: Sequence[Stretch], other_tokens: int = 0) -> BatchFeature:
        (stretch,) = videos
        sampling = {"num_frames": stretch.num_frames, "fps": stretch.fps, "start": stretch.start, "end": stretch.end}
        with ExitStack() as stack:
            source = stack.enter_context(open_source(stretch.video, stretch.frame_rate))
            # Only a decoder-only model puts frames in its context, and its own number of them is known to fit.
            if not self.is_encoder_decoder and not stretch.has_default_sampling:
                opened = OpenStretch.open(replace(stretch, video=source), stack)
                check_frames_fit(self._count_tokens, opened.requested_frames or 1, other_tokens, self.context_length)
            return self.processor.read_video(source, **sampling)

    def find_transcript(self, video: Stretch) -> str | None:
        if not self.is_encoder_decoder:
            return None
        return self.processor.find_transcript(video.video, video.start, video.end)

    def prefix_inputs(self, prompt: Prompt, videos: Any, device: torch.device) -> BatchFeature:
        # A copy, because `to` works in place and the frames may be kept for later.
        return BatchFeature(dict(self.processor.encode_video(videos))).to(device)

    def whole_inputs(self, prompt: Prompt, videos: Any, device: torch.device) -> BatchFeature:
        inputs = self.prefix_inputs(prompt, videos, device)
        prefix_ids = [] if self.is_encoder_decoder else inputs["input_ids"][0].tolist()
        inputs.update(pad_tokens([prefix_ids + prompt.suffix_ids], padding=0))
        return inputs.to(device)

    def encode_choices(self, request: Request) -> list[Spellings]:
        # A vocabulary drops the symbols that it lacks, which can leave two choices the same.
        by_tokens: dict[tuple[int, ...], str] = {}
        encoded = []
        for choice in request.choices or ():
            spellings = self.processor.encode_choice(choice)
            twin = by_tokens.setdefault(tuple(spellings[0]), choice)
            if twin != choice:
                raise ValueError(f"The model's vocabulary cannot tell the choices {twin!r} and {choice!r} apart.")
            encoded.append(spellings)
        return encoded

    def decode_answer(self, token_ids: Sequence[int]) -> str:
        return self.processor.decode_answer(token_ids)

    def _count_tokens(self, frames: int) -> int:
        one, two = self._prefix_lengths
        return one + (frames - 1) * (two - one)

    @cached_property
    def _prefix_lengths(self) -> list[int]:
        """For one frame, and for two."""
        blank = torch.zeros(2, 3, 64, 64, dtype=torch.uint8)
        readings = [self.processor.read_video(blank, num_frames=count) for count in (1, 2)]
        return [self.processor.encode_video(frames)["input_ids"].shape[1] for frames in readings]
