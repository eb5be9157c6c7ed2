"""ResNetVLLM: a 2-D ResNet's pooled frame features and a transformer over time, in a language model's prompt."""

from typing import Any

import torch
from torch import nn
from transformers import AutoModel, AutoModelForCausalLM, Cache, GenerationMixin, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast

from ..base import VideoPreTrainedModel, with_gain
from ..card import TrainingRecord
from ..concepts import Concepts, with_mean_first
from ..losses import alignment_loss
from ..packing import can_pack, packed_loss
from ..parts import pool_image
from ..temporal import TemporalEncoder
from .configuration_resnet_vllm import ResNetVLLMConfig

INFERENCE_FRAMES = 64  # encoded at a time, so that 25 clips of 100 frames need no more memory than one


class ResNetVLLMForConditionalGeneration(VideoPreTrainedModel, GenerationMixin):
    """Answers questions about a video, or captions it.

    Example:
        >>> model, processor = build_resnet_vllm("tiny")
        >>> inputs = processor(videos="clip.mp4", text="What moves?", return_tensors="pt")
        >>> output = model.generate(**inputs, max_new_tokens=8)
        >>> answer = processor.decode_answer(output[0, inputs["input_ids"].shape[1] :])
    """

    config_class = ResNetVLLMConfig
    _supports_flash_attn = True

    def __init__(
        self,
        config: ResNetVLLMConfig,
        vision_tower: PreTrainedModel | None = None,
        language_model: PreTrainedModel | None = None,
    ) -> None:
        super().__init__(config)
        self.vision_tower = vision_tower or AutoModel.from_config(config.vision_config)
        self.temporal_encoder = TemporalEncoder(
            config.frame_feature_size or config.temporal_hidden_size,
            config.temporal_hidden_size,
            config.num_frames,
            config.temporal_num_layers,
            config.temporal_num_heads,
            config.temporal_dropout,
        )
        # It starts at about the scale of word embeddings.
        self.projector = with_gain(nn.Linear(config.temporal_hidden_size, config.text_config.hidden_size), 0.1)
        self.concepts = Concepts.of(config, config.frame_feature_size)
        self.language_model = language_model or AutoModelForCausalLM.from_config(config.text_config)
        self.post_init()

    @property
    def frame_encoder(self) -> nn.Module:
        return self.vision_tower

    @property
    def has_random_frame_encoder(self) -> bool:
        return not (self.config.pretrained_vision or TrainingRecord.of(self).stages)

    @property
    def feature_settings(self) -> Any:
        return self.concepts is not None

    def get_input_embeddings(self) -> nn.Module:
        return self.language_model.get_input_embeddings()

    def get_output_embeddings(self) -> nn.Module:
        return self.language_model.get_output_embeddings()

    def encode_frames(self, pixel_values_videos: torch.Tensor) -> torch.Tensor:
        """`(videos, frames, 3, H, W)` to `(videos, frames, frame_feature_size)`."""
        frames = pixel_values_videos.flatten(0, 1)
        chunks = frames.split(len(frames) if self.vision_tower.training else INFERENCE_FRAMES)
        trained_pooler = self.concepts is not None
        features = torch.cat([pool_image(self.vision_tower, chunk, trained_pooler) for chunk in chunks])
        return features.unflatten(0, pixel_values_videos.shape[:2])

    def embed_video(self, frame_features: torch.Tensor, clip_frames: torch.Tensor | None = None) -> torch.Tensor:
        """The video's tokens, `(videos, 1 + T, text hidden size)`, averaged over its clips."""
        if clip_frames is None:
            clips = frame_features[:, None]
        else:
            clips = torch.stack([features[index] for features, index in zip(frame_features, clip_frames, strict=True)])
        frames = clips.flatten(0, 1)
        if self.concepts is None:
            tokens = self.projector(self.temporal_encoder(frames))
        else:
            tokens = self.projector(self.temporal_encoder(self.concepts.centred(frames)))
            tokens = tokens + with_mean_first(self.concepts(frames, self.word_embeddings))
        return tokens.unflatten(0, clips.shape[:2]).mean(1)

    def forward(
        self,
        input_ids: torch.Tensor,
        pixel_values_videos: torch.Tensor | None = None,
        frame_features: torch.Tensor | None = None,
        clip_frames: torch.Tensor | None = None,
        video_index: torch.Tensor | None = None,
        attention_mask: torch.Tensor | None = None,
        position_ids: torch.Tensor | None = None,
        cache: Cache | None = None,
        labels: torch.Tensor | None = None,
        logits_to_keep: int | torch.Tensor = 0,
        objective: str = "language",
        **kwargs: Any,
    ) -> CausalLMOutputWithPast:
        """
        Args:
            input_ids: `(questions, length)`, with `1 + T` video placeholders in each row.
            pixel_values_videos: `(videos, frames, 3, H, W)`.
            frame_features: The output of `encode_frames`, in place of the pixels.
            clip_frames: `(videos, clips, T)`, the frames that make up each clip. By default all frames form one clip.
            video_index: `(questions,)`, each row's video. With `labels`, a video's rows are packed into one sequence,
                and the output holds the loss alone.
            labels: `input_ids` where they are an answer, and -100 elsewhere.
            objective: `"language"` predicts each answer token. `"alignment"` skips the language model, and scores how
                well each video's tokens pick its own answers' words out of the batch's.
        """
        embeddings = self.language_model.get_input_embeddings()(input_ids)
        is_video = input_ids == self.config.video_token_id
        if pixel_values_videos is not None:
            frame_features = self.encode_frames(pixel_values_videos)
        num_items = kwargs.get("num_items_in_batch")
        if objective == "alignment" and frame_features is not None:
            videos = self.embed_video(frame_features, clip_frames).mean(1)
            loss = alignment_loss(videos, self.get_input_embeddings(), video_index, labels, num_items, self.training)
            return CausalLMOutputWithPast(loss=loss)
        if objective != "language":
            raise ValueError(f"objective must be 'language', or 'alignment' with a video, got {objective!r}.")
        if frame_features is not None and (cache is None or cache.get_seq_length() == 0):
            tokens = self.embed_video(frame_features, clip_frames)
            embeddings = _fill_placeholders(
                embeddings, is_video, tokens if video_index is None else tokens[video_index]
            )

        if labels is not None and video_index is not None and can_pack(self.language_model):
            mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
            loss = packed_loss(self.language_model, embeddings, mask, is_video, video_index, labels, num_items)
            return CausalLMOutputWithPast(loss=loss)
        return self.language_model(
            inputs_embeds=embeddings,
            attention_mask=attention_mask,
            position_ids=position_ids,
            cache=cache,
            labels=labels,
            logits_to_keep=logits_to_keep,
            **kwargs,
        )


def _fill_placeholders(embeddings: torch.Tensor, is_video: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    # A placeholder that the model itself generated comes after the prompt's, and stays a word.
    slots = is_video & (is_video.cumsum(1) <= tokens.shape[1])
    if len(tokens) != len(slots) or slots.sum() != tokens.shape[:2].numel():
        raise ValueError(
            f"Expected {len(tokens)} prompts with {tokens.shape[1]} video placeholders each, got {len(slots)} with "
            f"{is_video.sum(1).tolist()}. Build them with the processor, and do not truncate them."
        )
    return embeddings.masked_scatter(slots[..., None], tokens.to(embeddings.dtype))
