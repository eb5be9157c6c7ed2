"""TubeDETR's frames, sentences and target boxes."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torchvision.ops import box_convert
from torchvision.transforms.v2 import functional as transforms
from transformers import AutoTokenizer, BatchFeature, PreTrainedTokenizerBase
from transformers.processing_utils import VideosKwargs

from ...data.tracks import GroundingExample, boxes_at, relative_boxes
from ...media import VideoSource, open_video, sample_frames
from ...text import check_length, encode_in_template, readable_text
from ..auto_map import SavedProcessor
from ..processing import ReadingVideoProcessor, pad_tokens, pair_up
from .configuration_tubedetr import TubeDETRConfig


class TubeDETRVideosKwargs(VideosKwargs, total=False):  # type: ignore[call-arg]
    resolution: int
    max_frames: int


class TubeDETRVideoProcessor(ReadingVideoProcessor):
    """
    Args:
        resolution: The frames' shorter side, unless the longer would then be over 5/3 of this.
        fps: Frames for each second.
        max_frames: The most frames in one pass. The pipeline reads a longer video in overlapping windows, and `process`
            thins it evenly.
    """

    valid_kwargs = TubeDETRVideosKwargs
    resolution = 224
    fps: float = 5
    max_frames = 200

    def process(self, video: VideoSource, train: bool = False, **sampling: Any) -> dict[str, Any]:
        """Also gives `frame_ids`, and the frames' `frame_size` before resizing, which place boxes in the video."""
        with open_video(video) as opened:
            frame_ids = sample_frames(opened, self.fps, **sampling)
            count = min(len(frame_ids), self.max_frames)
            frame_ids = frame_ids[np.linspace(0, len(frame_ids) - 1, count).round().astype(int)]
            frames = [self.fit(frame) for frame, _ in opened.frames_at(opened.timeline.frame_times[frame_ids])]
            size = opened.size
        return {
            "pixel_values_videos": self.to_pixel_values(torch.stack(frames)),
            "video_shapes": torch.tensor([count, *frames[0].shape[1:]]),
            "frame_ids": torch.from_numpy(frame_ids),
            "frame_size": torch.tensor(size),
        }

    def fit(self, frame: torch.Tensor) -> torch.Tensor:
        """Resize as the authors did, without antialiasing."""
        short, long = sorted(frame.shape[-2:])
        side = max(min(self.resolution, round(round(self.resolution * 5 / 3) * short / long)), 1)
        return transforms.resize(frame, [side * length // short for length in frame.shape[-2:]], antialias=False)


class TubeDETRProcessor(SavedProcessor):
    """
    Args:
        use_answer: Whether a sentence is "{question} Track the {answer}", as in GroundedQA, or the question alone.
        max_length: The most tokens in a sentence. Longer ones are refused, never cut.
    """

    def __init__(
        self,
        video_processor: TubeDETRVideoProcessor,
        tokenizer: PreTrainedTokenizerBase,
        use_answer: bool = True,
        max_length: int = 256,
        **kwargs: Any,
    ) -> None:
        self.use_answer, self.max_length = use_answer, max_length
        super().__init__(video_processor, tokenizer, **kwargs)

    @classmethod
    def for_original(cls, config: TubeDETRConfig) -> Self:
        """The processor for a model from `from_original`."""
        tokenizer = AutoTokenizer.from_pretrained("FacebookAI/roberta-base")
        return cls(TubeDETRVideoProcessor(resolution=config.resolution), tokenizer)

    def __call__(
        self,
        videos: VideoSource | Sequence[VideoSource],
        text: str | Sequence[str],
        return_tensors: str | None = "pt",
        padding: bool | str = True,
        **sampling: Any,
    ) -> BatchFeature:
        """The model's inputs, for a sentence on each video, or many on one, or one on all."""
        inputs = self.video_processor(videos, **sampling)
        index, sentences = zip(*pair_up(len(inputs["video_shapes"]), text), strict=True)
        return BatchFeature({**inputs, **self.encode_sentences(sentences), "video_index": torch.tensor(index)})

    def sentence(self, question: str, answer: str | None) -> str:
        return f"{question} Track the {answer.removeprefix('the ')}" if answer and self.use_answer else question

    def encode_sentences(self, sentences: Sequence[str]) -> dict[str, torch.Tensor]:
        tokenizer, rows = self.tokenizer, []
        for sentence in sentences:
            token_ids = encode_in_template(tokenizer, "", readable_text(tokenizer, sentence, "sentence"))
            check_length(len(token_ids) + 2, self.max_length)
            rows.append([it for it in (tokenizer.cls_token_id, *token_ids, tokenizer.sep_token_id) if it is not None])
        return pad_tokens(rows, tokenizer.pad_token_id)

    def encode_examples(self, examples: Sequence[GroundingExample]) -> dict[str, torch.Tensor]:
        return self.encode_sentences([self.sentence(example.question, example.answer) for example in examples])

    def target_boxes(self, example: GroundingExample, video: dict[str, Any]) -> torch.Tensor:
        """`labels` for one row: the track at the video's sampled frames. A brief one takes the nearest frame."""
        frame_ids, known = video["frame_ids"].numpy(), example.track["frame_ids"]
        corners = boxes_at(frame_ids, known, relative_boxes(example.track, *video["frame_size"].tolist()).clip(0, 1))
        in_span = (frame_ids >= known[0]) & (frame_ids <= known[-1])
        distances = np.abs(frame_ids - np.clip(frame_ids, known[0], known[-1]))
        if distances.min() > max(np.diff(frame_ids), default=np.inf):
            raise ValueError(f"The track for {example.question!r} starts at frame {known[0]}, outside its clip.")
        in_span[distances.argmin()] = True
        return box_convert(torch.from_numpy(corners * in_span[:, None]).float(), "xyxy", "cxcywh")
