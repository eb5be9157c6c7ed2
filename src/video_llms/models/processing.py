"""What every architecture's processors share, and what the pipelines ask of any processor."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import BaseVideoProcessor, BatchFeature

from ..media import VideoSource, is_frame


@runtime_checkable
class Prompter(Protocol):
    """Builds a causal model's prompt in two parts: one for the video, and one for each question about it.

    Attributes:
        caption_prompt: The question that asks for a caption.
        short_answer_prompt: What to add to a question to get a bare answer, for choices and exact match.
    """

    caption_prompt: str
    short_answer_prompt: str

    def encode_video(self, video: VideoSource, **sampling: Any) -> BatchFeature:
        """The model's inputs for a prompt that stops before the question. `sampling` is as for `load_video`."""

    def encode_question(self, question: str) -> list[int]:
        """The rest of the prompt."""

    def encode_choice(self, choice: str) -> list[list[int]]:
        """The ways in which the model may spell this answer. No spelling of one choice starts one of another."""

    def decode_answer(self, token_ids: Sequence[int]) -> str: ...


class ReadingVideoProcessor(BaseVideoProcessor):
    """A video processor that reads through `load_video`, and so takes every source that it takes."""

    @abstractmethod
    def process(self, video: VideoSource, train: bool = False, **sampling: Any) -> dict[str, torch.Tensor]:
        """One video's inputs, with no batch dimension. `train` turns on random sampling and cropping."""

    def preprocess(
        self, videos: VideoSource | Sequence[VideoSource], return_tensors: str | None = "pt", **kwargs: Any
    ) -> BatchFeature:
        """Read one video or a batch. `kwargs` go to `process`."""
        is_list_of_videos = isinstance(videos, list | tuple) and len(videos) > 0 and not is_frame(videos[0])
        batch: Any = videos if is_list_of_videos or getattr(videos, "ndim", None) == 5 else [videos]
        return BatchFeature(stack_videos([self.process(video, **kwargs) for video in batch]), return_tensors)


def stack_videos(videos: Sequence[dict[str, torch.Tensor]]) -> dict[str, torch.Tensor]:
    """Batch the outputs of `process`, padding the first dimension with zeros."""
    return {name: pad_sequence([video[name] for video in videos], batch_first=True) for name in videos[0]}
