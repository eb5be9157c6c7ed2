"""IterCoTok's streams and text."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase
from transformers.image_utils import SizeDict
from transformers.processing_utils import VideosKwargs

from ...media import Clip, VideoSource
from ..encoder_decoder_processing import EncoderDecoderProcessor
from ..processing import ReadingVideoProcessor

PAPER_STREAMS = ((32, 64), (16, 112), (8, 224))


class IterCoTokVideosKwargs(VideosKwargs, total=False):  # type: ignore[call-arg]
    streams: Any
    stream_statistics: Any


class IterCoTokVideoProcessor(ReadingVideoProcessor):
    """Decodes a video once, at the highest rate and size, and derives every stream from those frames.

    Args:
        streams: Each stream's number of frames and the side of its square frames. If a call asks for another number of
            frames, that goes to the fastest stream, and the others keep their proportion.
        stream_statistics: Each stream's own `(image_mean, image_std)`, in place of the shared ones.
    """

    valid_kwargs = IterCoTokVideosKwargs
    streams: Sequence[Sequence[int]] = PAPER_STREAMS
    stream_statistics: Any = None

    def __init__(self, **kwargs: Any) -> None:
        streams = kwargs.get("streams", PAPER_STREAMS)
        if not streams or not all(len(stream) == 2 and min(stream) >= 1 for stream in streams):
            raise ValueError(f"streams must be (frames, side) pairs of 1 or more, got {streams!r}.")
        num_frames, side = map(max, zip(*streams, strict=True))
        super().__init__(**kwargs | {"num_frames": num_frames, "size": {"height": side, "width": side}})

    def read_streams(self, video: VideoSource, **sampling: Any) -> list[Clip]:
        clip = self.read(video, **sampling)
        streams = []
        for num_frames, side in self.streams:
            count = max(round(num_frames * len(clip.frames) / self.num_frames), 1)
            picked = ((torch.arange(count) + 0.5) * len(clip.frames) / count).long()
            frames = self.resize(clip.frames[picked], SizeDict(height=side, width=side), self.resample)
            streams.append(Clip(frames, [clip.timestamps[index] for index in picked], clip.duration))
        return streams

    def process(self, video: VideoSource, train: bool = False, **sampling: Any) -> dict[str, Any]:
        clips = self.read_streams(video, **sampling)
        statistics = self.stream_statistics or [()] * len(clips)
        pixels = [self.to_pixel_values(clip.frames, *own) for clip, own in zip(clips, statistics, strict=True)]
        return {"pixel_values_videos": pixels}


class IterCoTokProcessor(EncoderDecoderProcessor):
    """
    Args:
        max_length: The most tokens in a question or an answer. Longer ones are refused, never cut.
    """

    def __init__(
        self,
        video_processor: IterCoTokVideoProcessor,
        tokenizer: PreTrainedTokenizerBase,
        max_length: int = 512,
        **kwargs: Any,
    ) -> None:
        self.max_length = max_length
        super().__init__(video_processor, tokenizer, **kwargs)
