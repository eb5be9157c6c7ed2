"""VALOR: vision and audio encoders, and a BERT that attends to both and writes by filling in a mask token."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F
from transformers import AutoModel, AutoModelForCausalLM, EncoderDecoderCache, PreTrainedModel
from transformers import initialization as init

from ..concepts import Concepts
from ..encoder_decoder import Memory, VideoEncoderDecoder, VideoSeq2SeqOutput
from ..losses import token_loss
from ..packing import additive_mask
from .configuration_valor import ValorConfig

QUESTION_TYPE = 1  # BERT's second segment embedding marks the question


@dataclass
class ValorMemory(Memory):
    """The video's tokens, then the sound's. The question goes through the decoder itself, ahead of the answer."""

    is_sound: torch.Tensor | None = None
    question_ids: torch.Tensor | None = None
    question_mask: torch.Tensor | None = None


class ValorProjection(nn.Module):
    """`(videos, clips, tokens, encoder width)` to `(videos, clips * tokens, decoder width)`, marked with their time."""

    def __init__(self, encoder_width: int, width: int, clips: int) -> None:
        super().__init__()
        self.linear = nn.Linear(encoder_width, width)
        self.norm = nn.LayerNorm(width)
        self.time_embeddings = nn.Parameter(torch.empty(1, clips, width))  # what they share marks the modality

    def init_own_weights(self) -> None:
        init.normal_(self.time_embeddings, std=0.5)

    def forward(self, features: torch.Tensor, words: torch.Tensor | None = None) -> torch.Tensor:
        """`words`, `(videos, clips, decoder width)`, give each clip one more token."""
        times = F.interpolate(self.time_embeddings.mT, features.shape[1], mode="linear").mT
        tokens = self.linear(features.to(times.dtype))
        if words is not None:
            tokens = torch.cat([tokens, words[:, :, None].to(tokens.dtype)], 2)
        return (self.norm(tokens) + times[:, :, None]).flatten(1, 2)


class ValorForConditionalGeneration(VideoEncoderDecoder):
    """Answers questions from a video's frames and its sound, if it has any.

    Example:
        >>> model, processor = build_valor("tiny")
        >>> inputs = processor(videos="clip.mp4", text="How many beeps are there?", return_tensors="pt")
        >>> answer = processor.decode_answer(model.generate(**inputs, max_new_tokens=8)[0])
    """

    config_class = ValorConfig
    video_input_names = ("audio_values", "audio_features", "audio_mask")

    def __init__(
        self,
        config: ValorConfig,
        vision_encoder: PreTrainedModel | None = None,
        audio_encoder: PreTrainedModel | None = None,
        language_model: PreTrainedModel | None = None,
    ) -> None:
        super().__init__(config)
        width = config.text_config.hidden_size
        vision = vision_encoder or AutoModel.from_config(config.vision_config)
        audio = audio_encoder or sound_half(AutoModel.from_config(config.audio_config))
        self.encoders = nn.ModuleDict({"vision": vision, "audio": audio})
        self.vision_projection = ValorProjection(config.vision_config.hidden_size, width, config.num_frames)
        self.audio_projection = ValorProjection(config.audio_config.hidden_size, width, config.num_audio_clips)
        self.concepts = Concepts.of(config, config.vision_config.hidden_size)
        self.language_model = language_model or AutoModelForCausalLM.from_config(config.text_config)
        self.post_init()

    @property
    def frame_encoder(self) -> nn.Module:
        return self.encoders

    @property
    def feature_settings(self) -> Any:
        return self.config.tokens_per_frame, self.config.tokens_per_audio_clip, self.concepts is not None

    def get_input_embeddings(self) -> nn.Module:
        return self.language_model.get_input_embeddings()

    def encode_frames(self, pixel_values_videos: torch.Tensor) -> torch.Tensor:
        """`(videos, frames, 3, H, W)` to `(videos, frames, tokens, width)`. With concepts, token 0 is pooled."""
        encoder = self.encoders["vision"]
        return _encode_each(encoder, pixel_values_videos, self.config.tokens_per_frame, self.concepts is not None)

    def frame_vectors(self, frame_features: torch.Tensor) -> torch.Tensor:
        return frame_features.mean(2) if self.concepts is None else frame_features[:, :, 0]

    def encode_audio(self, audio_values: torch.Tensor) -> torch.Tensor:
        """`(videos, clips, ...)` spectrograms to `(videos, clips, tokens, width)`."""
        return _encode_each(self.encoders["audio"], audio_values, self.config.tokens_per_audio_clip)

    def precompute(self, pixel_values_videos: Any, **audio: Any) -> dict[str, Any]:
        spectrograms = audio.pop("audio_values")
        if self.in_lockstep or audio["audio_mask"].any():
            features = self.encode_audio(spectrograms)
        else:
            # Silence is masked out, so one empty token can stand for it.
            features = spectrograms.new_zeros(*spectrograms.shape[:2], 1, self.config.audio_config.hidden_size)
        return super().precompute(pixel_values_videos, audio_features=features, **audio)

    def embed_video(self, frame_features: torch.Tensor, **audio: Any) -> tuple[torch.Tensor, ...]:
        """The frames' tokens and the sound's; a mask, which hides the sound of a silent clip; and which are sound."""
        if self.concepts is None:
            tokens = self.vision_projection(frame_features)
        else:
            vectors = self.frame_vectors(frame_features)
            features = torch.cat([self.concepts.centred(vectors)[:, :, None], frame_features[:, :, 1:]], 2)
            tokens = self.vision_projection(features, self.concepts(vectors, self.word_embeddings))
        seen = tokens.new_ones(tokens.shape[:2], dtype=torch.bool)
        if audio["audio_mask"] is None or not (self.in_lockstep or audio["audio_mask"].any()):
            return tokens, seen, ~seen
        sound = self.encode_audio(audio["audio_values"]) if audio["audio_features"] is None else audio["audio_features"]
        heard = audio["audio_mask"].repeat_interleave(sound.shape[2], 1)
        tokens = torch.cat([tokens, self.audio_projection(sound)], 1)
        return tokens, torch.cat([seen, heard], 1), torch.cat([~seen, heard], 1)

    def encode(
        self, video: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor, video_index: torch.Tensor
    ) -> ValorMemory:
        tokens, mask, is_sound = (part.index_select(0, video_index) for part in video)
        question = {"question_ids": input_ids, "question_mask": attention_mask.bool()}
        return ValorMemory(tokens, attention_mask=mask, is_sound=is_sound, **question)

    def decode(
        self, memory: Memory, decoder_input_ids: torch.Tensor, cache: EncoderDecoderCache | None
    ) -> torch.Tensor:
        """Each token is followed by a mask token of its own, which no other sees, and at which the next is predicted.

        So one pass gives what generation would, step by step. The cache keeps the question and the answer so far.
        """
        question = memory["question_ids"]
        new = decoder_input_ids.shape[1]
        cached = 0 if cache is None else cache.get_seq_length()
        asked = question.shape[1]
        written = max(cached - asked, 0) + new
        slots = torch.full_like(decoder_input_ids, self.config.mask_token_id)
        counts = [torch.arange(*span, device=self.device) for span in ((asked,), (written,), (written - new, written))]

        # A token sees the question, the answer up to its own turn, and itself.
        turns = torch.cat([torch.full_like(counts[0], -1), *counts[1:]])
        is_slot = torch.arange(len(turns), device=self.device) >= asked + written
        visible = torch.where(is_slot, is_slot[:, None] & (turns[:, None] == turns), turns[:, None] >= turns)
        visible = visible[cached:] & F.pad(memory["question_mask"], (0, written + new), value=True)[:, None]

        input_ids = torch.cat([question[:, cached:], decoder_input_ids, slots], 1)
        logits = self.language_model(
            input_ids,
            attention_mask=additive_mask(visible, self.dtype),
            position_ids=(torch.cat(counts) + is_slot)[None, cached:],
            token_type_ids=((turns[cached:] < 0) * QUESTION_TYPE).expand_as(input_ids),
            encoder_hidden_states=memory.last_hidden_state,
            encoder_attention_mask=memory.attention_mask,
            cache=cache,
            use_cache=cache is not None,
            logits_to_keep=new,
        ).logits
        if cache is not None:
            cache.self_attention_cache.crop(-new)
        return logits

    def language_objective(
        self, inputs: dict[str, Any], labels: torch.Tensor, num_items: torch.Tensor | None
    ) -> VideoSeq2SeqOutput:
        """The mean of the losses with and without the sound, so that the model also serves clips that have none."""
        memory = self.read(**inputs)
        decoder_input_ids = self.shift_right(labels)
        logits = muted_logits = self.decode(memory, decoder_input_ids, None)
        if self.in_lockstep or memory["is_sound"].any():
            muted = type(memory)(**{**memory, "attention_mask": memory["attention_mask"] & ~memory["is_sound"]})
            muted_logits = self.decode(muted, decoder_input_ids, None)
        losses = {
            "with_sound": token_loss(logits, labels, num_items),
            "without_sound": token_loss(muted_logits, labels, num_items),
        }
        return VideoSeq2SeqOutput(loss=sum(losses.values()) / 2, losses=losses, logits=logits, encoder_outputs=memory)


def sound_half(model: PreTrainedModel) -> PreTrainedModel:
    return model.get_encoder() if model.config.model_type == "whisper" else model


def _encode_each(
    encoder: PreTrainedModel, clips: torch.Tensor, limit: int | None, pooled_first: bool = False
) -> torch.Tensor:
    outputs = encoder(clips.flatten(0, 1).to(encoder.dtype))
    tokens = outputs.last_hidden_state
    if limit:
        tokens = F.adaptive_avg_pool1d(tokens.mT, limit).mT
    if pooled_first:
        tokens = torch.cat([outputs.pooler_output[:, None], tokens], 1)
    return tokens.unflatten(0, clips.shape[:2])
