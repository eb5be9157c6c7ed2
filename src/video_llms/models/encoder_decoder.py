"""What the architectures with a separate decoder share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import EncoderDecoderCache, GenerationMixin
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput

from .base import VideoPreTrainedModel
from .losses import IGNORED_LABEL, token_loss


@dataclass
class Memory(BaseModelOutput):
    """What a decoder reads: `last_hidden_state` `(questions, length, width)`, and its `attention_mask`."""

    attention_mask: torch.Tensor | None = None

    def mean(self) -> torch.Tensor:
        """Each row's average token, without the padding."""
        mask = self["attention_mask"][..., None]
        return (self.last_hidden_state * mask).sum(1) / mask.sum(1)

    def select(self, rows: Any) -> Self:
        return type(self)(**{name: value[rows] for name, value in self.items() if torch.is_tensor(value)})

    @classmethod
    def stack(cls, rows: Sequence[Self]) -> Self:
        """Batch single rows, which may come from different videos."""
        return type(rows[0])(**{name: pad_sequence([row[name] for row in rows], True) for name in rows[0]})


@dataclass
class VideoSeq2SeqOutput(Seq2SeqLMOutput):
    """
    Attributes:
        losses: The parts of `loss`, by name and before weighting.
        encoder_outputs: The `Memory` that the decoder read.
    """

    losses: dict[str, torch.Tensor] | None = None
    encoder_outputs: Memory | None = None


class VideoEncoderDecoder(VideoPreTrainedModel, GenerationMixin):
    """Answers in three steps: `embed_video` once for each video, `encode` for each question, and `decode`."""

    @abstractmethod
    def encode(
        self, video: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor, video_index: torch.Tensor
    ) -> Memory:
        """Join each row of text with its video, from `embed_video`."""

    @abstractmethod
    def decode(
        self, memory: Memory, decoder_input_ids: torch.Tensor, cache: EncoderDecoderCache | None
    ) -> torch.Tensor:
        """The logits of the token after each of `decoder_input_ids`. Reads and extends `cache`, if there is one."""

    def read(
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor | None = None,
        video_index: torch.Tensor | None = None,
        **video_inputs: Any,
    ) -> Memory:
        """`encode`, from what the processor returns."""
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        return self.encode(self.read_video(**video_inputs), input_ids, mask, self.rows_videos(input_ids, video_index))

    def forward(
        self,
        input_ids: torch.Tensor | None = None,
        attention_mask: torch.Tensor | None = None,
        pixel_values_videos: Any = None,
        frame_features: Any = None,
        video_index: torch.Tensor | None = None,
        labels: torch.Tensor | None = None,
        decoder_input_ids: torch.Tensor | None = None,
        encoder_outputs: Memory | None = None,
        cache: EncoderDecoderCache | None = None,
        objective: str = "language",
        **kwargs: Any,
    ) -> VideoSeq2SeqOutput:
        """
        Args:
            input_ids: `(questions, length)`.
            pixel_values_videos: `(videos, frames, 3, H, W)`, or one such tensor for each stream.
            frame_features: The output of `encode_frames`, in place of the pixels.
            video_index: `(questions,)`, each row's video. By default, row by row.
            labels: `(questions, answer length)`, padded with -100.
            decoder_input_ids: By default `labels` after the start token, or the start token alone.
            objective: The loss to compute: the name of one of the model's `*_objective` methods.
        """
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask, "video_index": video_index, **kwargs}
        inputs |= {"pixel_values_videos": pixel_values_videos, "frame_features": frame_features}
        if labels is not None and encoder_outputs is None and decoder_input_ids is None:
            if not hasattr(self, f"{objective}_objective"):
                raise ValueError(f"{type(self).__name__} has no objective {objective!r}.")
            return getattr(self, f"{objective}_objective")(inputs, labels, kwargs.get("num_items_in_batch"))

        memory = self.read(**inputs) if encoder_outputs is None else encoder_outputs
        if decoder_input_ids is None:
            first = torch.zeros(len(memory[0]), 1, dtype=torch.long, device=self.device)
            decoder_input_ids = self.shift_right(first if labels is None else labels)
        logits = self.decode(memory, decoder_input_ids, cache)
        loss = None if labels is None else token_loss(logits, labels, kwargs.get("num_items_in_batch"))
        return VideoSeq2SeqOutput(loss=loss, logits=logits, cache=cache, encoder_outputs=memory)

    def language_objective(
        self, inputs: dict[str, Any], labels: torch.Tensor, num_items: torch.Tensor | None
    ) -> VideoSeq2SeqOutput:
        """Predict each token of the answer."""
        memory = self.read(**inputs)
        logits = self.decode(memory, self.shift_right(labels), None)
        return VideoSeq2SeqOutput(loss=token_loss(logits, labels, num_items), logits=logits, encoder_outputs=memory)

    def shift_right(self, labels: torch.Tensor) -> torch.Tensor:
        start = self.config.decoder_start_token_id
        return F.pad(labels[:, :-1].masked_fill(labels[:, :-1] == IGNORED_LABEL, start), (1, 0), value=start)

    @torch.no_grad()
    def generate(self, input_ids: torch.Tensor | None = None, *args: Any, **kwargs: Any) -> Any:
        """As `GenerationMixin.generate`. The video is read once, before the rows are repeated for beams."""
        names = ("attention_mask", "video_index", "pixel_values_videos", "frame_features", *self.video_input_names)
        inputs = {name: kwargs.pop(name, None) for name in names}
        if "encoder_outputs" not in kwargs:
            kwargs["encoder_outputs"] = self.read(input_ids, **inputs)  # type: ignore[arg-type]
        return super().generate(None, *args, **kwargs)
