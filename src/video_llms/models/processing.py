"""What every architecture's processors share, and what the pipelines ask of any processor."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import torch
from accelerate.utils import recursively_apply
from torch.nn.utils.rnn import pad_sequence
from transformers import BaseVideoProcessor, BatchFeature
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, PILImageResampling

from ..media import Clip, VideoSource, is_frame, load_video

CAPTION_PROMPT = "Describe the video."


@runtime_checkable
class Prompter(Protocol):
    """Builds a model's input in two parts: one for the video, and one for each question about it.

    Attributes:
        caption_prompt: The question that asks for a caption.
        short_answer_prompt: What to add to a question to get a bare answer, for choices and exact match.
    """

    caption_prompt: str
    short_answer_prompt: str

    def read_video(self, video: VideoSource, **sampling: Any) -> Any:
        """Decode and resize. `sampling` is as for `load_video`. It uses no tokenizer, and so may run on any thread."""

    def encode_video(self, frames: Any) -> BatchFeature:
        """From what `read_video` gave, the model's inputs that come before any question."""

    def encode_question(self, question: str, transcript: str | None = None) -> list[int]:
        """The rest of the input. A model that cannot read a transcript leaves it out."""

    def encode_choice(self, choice: str) -> list[list[int]]:
        """The ways in which the model may spell this answer. No spelling of one choice starts one of another."""

    def decode_answer(self, token_ids: Sequence[int]) -> str: ...


class ReadingVideoProcessor(BaseVideoProcessor):
    """A video processor that reads through `load_video`, and so takes every source that it takes."""

    num_frames = 8
    size: Any = {"height": 224, "width": 224}
    resample = PILImageResampling.BILINEAR
    image_mean: Any = IMAGENET_DEFAULT_MEAN
    image_std: Any = IMAGENET_DEFAULT_STD

    @abstractmethod
    def process(self, video: VideoSource, train: bool = False, **sampling: Any) -> dict[str, Any]:
        """One video's inputs, with no batch dimension. `train` turns on random sampling and cropping."""

    def preprocess(
        self,
        videos: VideoSource | Sequence[VideoSource],
        return_tensors: str | None = "pt",
        do_sample_frames: bool = True,
        **kwargs: Any,
    ) -> BatchFeature:
        """Read one video or a batch. `kwargs` go to `process`."""
        if not do_sample_frames:
            raise ValueError("This processor always samples. To keep all of a clip's frames, set num_frames.")
        batch = stack_videos([self.process(video, **kwargs) for video in as_videos(videos)])
        return as_batch_feature(batch, return_tensors)

    def read(self, video: VideoSource, **sampling: Any) -> Clip:
        """Frames at `size`: `num_frames` of them, unless `sampling` says otherwise."""
        if all(sampling.get(name) is None for name in ("num_frames", "fps", "timestamps")):
            sampling["num_frames"] = self.num_frames
        return load_video(video, transform=lambda frame: self.resize(frame, self.size, self.resample), **sampling)

    def to_pixel_values(
        self, frames: torch.Tensor, mean: Sequence[float] | None = None, std: Sequence[float] | None = None
    ) -> torch.Tensor:
        mean = tuple(mean or self.image_mean)
        std = tuple(std or self.image_std)
        return self.rescale_and_normalize(frames, True, 1 / 255, True, mean, std)


def as_batch_feature(inputs: dict[str, Any], return_tensors: str | None) -> BatchFeature:
    """With None, text comes as lists and video as tensors, as from other processors."""
    if return_tensors not in ("pt", "np", None):
        raise ValueError(f"return_tensors must be 'pt', 'np' or None, got {return_tensors!r}.")
    if return_tensors == "np":
        inputs = recursively_apply(torch.Tensor.numpy, inputs)
    elif return_tensors is None:
        inputs = inputs | {name: inputs[name].tolist() for name in ("input_ids", "attention_mask") if name in inputs}
    return BatchFeature(inputs)


def as_videos(videos: Any) -> Sequence[VideoSource]:
    is_list_of_videos = isinstance(videos, list | tuple) and len(videos) > 0 and not is_frame(videos[0])
    return videos if is_list_of_videos or getattr(videos, "ndim", None) == 5 else [videos]


def pair_up(num_videos: int, text: str | Sequence[str] | None) -> list[tuple[int, str | None]]:
    """Each row's video and text. One video serves all texts, and one text serves all videos."""
    texts: Sequence[str | None] = [text] if text is None or isinstance(text, str) else text
    rows = max(num_videos, len(texts))
    if {num_videos, len(texts)} - {1, rows}:
        raise ValueError(f"Got {num_videos} videos and {len(texts)} texts. Give as many of each, or one of either.")
    return [(row % num_videos, texts[row % len(texts)]) for row in range(rows)]


def pad_tokens(rows: Sequence[list[int]], padding: int, side: str = "right") -> dict[str, torch.Tensor]:
    ids = [torch.tensor(row) for row in rows]
    return {
        "input_ids": pad_sequence(ids, True, padding, side),
        "attention_mask": pad_sequence([torch.ones_like(row) for row in ids], True, 0, side),
    }


def stack_videos(videos: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Batch the outputs of `process`, padding with zeros. A list holds a tensor for each stream."""

    def stack(values: Sequence[Any]) -> Any:
        if isinstance(values[0], list):
            return [stack(stream) for stream in zip(*values, strict=True)]
        batch = values[0].new_zeros(len(values), *map(max, zip(*(value.shape for value in values), strict=True)))
        for row, value in enumerate(values):
            batch[(row, *map(slice, value.shape))] = value
        return batch

    return {name: stack([video[name] for video in videos]) for name in videos[0]}
