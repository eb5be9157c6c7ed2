"""ResNetVLLM's prompts."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import BatchFeature, PreTrainedTokenizerBase

from ...data import Example
from ...media import VideoSource
from ...text import check_length, encode_in_template, readable_text
from ..chat import ChatProcessor
from ..losses import IGNORED_LABEL
from ..processing import CAPTION_PROMPT, as_batch_feature, pad_tokens, pair_up
from .video_processing_resnet_vllm import ResNetVLLMVideoProcessor

VIDEO_TOKEN = "<video>"
SYSTEM_PROMPT = "Video:"
ANSWER_CUE = "\nAnswer:"


class ResNetVLLMProcessor(ChatProcessor):
    """Builds `{system_prompt}{video tokens}{question}\\nAnswer: {answer}`.

    Args:
        system_prompt: The paper's system command, which comes before the video.
        caption_prompt: What is asked when there is no question.
        max_length: The most tokens that the language model takes. Longer examples are refused, never cut.
    """

    short_answer_prompt = ""  # it answers as its training data did

    def __init__(
        self,
        video_processor: ResNetVLLMVideoProcessor,
        tokenizer: PreTrainedTokenizerBase,
        system_prompt: str = SYSTEM_PROMPT,
        caption_prompt: str = CAPTION_PROMPT,
        max_length: int = 2048,
        **kwargs: Any,
    ) -> None:
        self.system_prompt = system_prompt
        self.caption_prompt = caption_prompt
        self.max_length = max_length
        super().__init__(video_processor, tokenizer, **kwargs)

    def __call__(
        self,
        videos: VideoSource | Sequence[VideoSource],
        text: str | Sequence[str] | None = None,
        return_tensors: str | None = "pt",
        padding: bool | str = True,
        **sampling: Any,
    ) -> BatchFeature:
        """The inputs of `model.generate`, padded on the left.

        Args:
            videos: One video or a batch, as anything that `load_video` takes.
            text: A question for each video, or many for one video, or one for all. Without it, the model captions.
            padding: Accepted as by other processors. Prompts of unequal length are always padded.
            sampling: `num_frames`, `start` and `end`, as for `load_video`.
        """
        inputs = self.video_processor(videos, **sampling)
        rows = pair_up(len(inputs["pixel_values_videos"]), text)
        prefix = self._prefix(_clip_length(inputs))
        prompts = [self._within_limit(prefix + self.encode_question(question)) for _, question in rows]
        data = {name: value.expand(len(rows), *value.shape[1:]) for name, value in inputs.items()}
        return as_batch_feature({**pad_tokens(prompts, self.tokenizer.eos_token_id, "left"), **data}, return_tensors)

    def encode_examples(self, examples: Sequence[Example]) -> dict[str, torch.Tensor]:
        """Training rows, in which only the answers are labelled."""
        prefix = self._prefix(self.video_processor.num_frames)
        rows = []
        labels = []
        for question, answer, *_ in examples:
            prompt = prefix + self.encode_question(question)
            target = self._encode_answer(answer)
            rows.append(self._within_limit(prompt + target))
            labels.append(torch.tensor([IGNORED_LABEL] * len(prompt) + target))
        return {**pad_tokens(rows, self.tokenizer.eos_token_id), "labels": pad_sequence(labels, True, IGNORED_LABEL)}

    def read_video(self, video: VideoSource, **sampling: Any) -> BatchFeature:
        return self.video_processor([video], **sampling)

    def encode_video(self, frames: BatchFeature) -> BatchFeature:
        return BatchFeature({"input_ids": torch.tensor([self._prefix(_clip_length(frames))]), **frames})

    def encode_question(self, question: str | None, transcript: str | None = None) -> list[int]:
        question = self.caption_prompt if question is None else readable_text(self.tokenizer, question, "question")
        return encode_in_template(self.tokenizer, "", question, ANSWER_CUE)

    def encode_choice(self, choice: str) -> list[list[int]]:
        return [self._encode_answer(choice, "choice")]

    def decode_answer(self, token_ids: Sequence[int]) -> str:
        return self.tokenizer.decode(token_ids, skip_special_tokens=True).strip()

    def _encode_answer(self, answer: str, name: str = "answer") -> list[int]:
        answer = readable_text(self.tokenizer, answer, name, exact=True)
        return [*encode_in_template(self.tokenizer, " ", answer), self.tokenizer.eos_token_id]

    def _prefix(self, num_frames: int) -> list[int]:
        start = [] if self.tokenizer.bos_token_id is None else [self.tokenizer.bos_token_id]
        placeholders = [self.tokenizer.convert_tokens_to_ids(VIDEO_TOKEN)] * (1 + num_frames)
        return start + encode_in_template(self.tokenizer, "", self.system_prompt) + placeholders

    def _within_limit(self, token_ids: list[int]) -> list[int]:
        check_length(len(token_ids), self.max_length, with_video=True)
        return token_ids


def _clip_length(inputs: BatchFeature) -> int:
    if "clip_frames" in inputs:
        return inputs["clip_frames"].shape[2]
    return inputs.get("frame_features", inputs.get("pixel_values_videos")).shape[1]
