"""A new ResNetVLLM, from named parts or a preset."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import torch
from transformers import AutoTokenizer, LlamaConfig, PreTrainedModel, ResNetConfig

from ...text import train_tokenizer
from ..assembly import attention_of, keep_weights, preset_arguments, set_up_generation
from ..concepts import concept_settings
from ..parts import SIGLIP_2, Part, load_causal_lm, load_image_backbone, pixel_settings, pool_image
from .configuration_resnet_vllm import ResNetVLLMConfig
from .modeling_resnet_vllm import ResNetVLLMForConditionalGeneration
from .processing_resnet_vllm import ANSWER_CUE, SYSTEM_PROMPT, VIDEO_TOKEN, ResNetVLLMProcessor
from .video_processing_resnet_vllm import ResNetVLLMVideoProcessor

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {
        "vision_model": ResNetConfig(
            embedding_size=16, hidden_sizes=[32, 64, 128], depths=[1, 1, 1], layer_type="basic"
        ),
        "language_model": LlamaConfig(
            vocab_size=256, hidden_size=128, intermediate_size=256, num_hidden_layers=2, num_attention_heads=8
        ),
        "video_settings": {"size": {"height": 32, "width": 32}},
        "temporal_hidden_size": 128,
        "temporal_num_heads": 4,
        "temporal_dropout": 0.0,
    },
    "small": {
        "vision_model": SIGLIP_2,
        "language_model": "distilbert/distilgpt2",
        "video_settings": {"num_frames": 4},
        "temporal_num_layers": 1,
        "temporal_dropout": 0.2,
    },
    "paper": {
        "vision_model": ResNetConfig(),
        "language_model": "llava-hf/llava-1.5-7b-hf",
        "video_settings": {
            "num_frames": 100,
            "frame_stride": 6,
            "num_clips": 25,
            "size": {"shortest_edge": 256},
            "crop_size": {"height": 224, "width": 224},
        },
    },
}


def build_resnet_vllm(preset: str, **overrides: Any) -> tuple[ResNetVLLMForConditionalGeneration, ResNetVLLMProcessor]:
    """An untrained `tiny`, `small` or `paper` model and its processor. `overrides` go to `assemble_resnet_vllm`."""
    return assemble_resnet_vllm(**preset_arguments(PRESETS, preset, overrides))


def assemble_resnet_vllm(
    vision_model: Part,
    language_model: Part | PreTrainedModel,
    *,
    pretrained_vision: bool = True,
    language_dtype: torch.dtype = torch.float32,
    num_frames: int | None = None,
    video_settings: dict[str, Any] | None = None,
    texts: Iterable[str] = (),
    **config: Any,
) -> tuple[ResNetVLLMForConditionalGeneration, ResNetVLLMProcessor]:
    """Join an image backbone and a causal language model with a new transformer over time.

    Args:
        vision_model: The id or folder of any Hub or timm image model, or a config for random weights.
        language_model: The id or folder of any causal language model or LLaVA-style checkpoint, a config, or a
            causal language model that is already loaded.
        pretrained_vision: If false, only the shape of a named `vision_model` is used, as in the paper.
        language_dtype: The precision to load a named language model in. bf16 suits one that gets adapters.
        num_frames: Frames in a clip, in place of those of `video_settings`.
        video_settings: Arguments of `ResNetVLLMVideoProcessor`.
        texts: What to fit a tokenizer to, where the language model is random and so has none.
        config: Further fields of `ResNetVLLMConfig`.
    """
    backbone = load_image_backbone(vision_model, pretrained_vision).eval()
    settings = pixel_settings(vision_model, backbone.config) | (video_settings or {})
    video_processor = ResNetVLLMVideoProcessor(**settings | ({"num_frames": num_frames} if num_frames else {}))

    if isinstance(language_model, PreTrainedModel):
        decoder = language_model
        pretrained_name = decoder.name_or_path
    elif isinstance(language_model, str):
        decoder = load_causal_lm(language_model, language_dtype)
        pretrained_name = language_model
    else:
        decoder = load_causal_lm(language_model)
        pretrained_name = ""
    if pretrained_name:
        tokenizer = AutoTokenizer.from_pretrained(pretrained_name)
    else:
        # Answers follow a space, and every prompt has the same two cues.
        tokenizer = train_tokenizer(
            chain.from_iterable((text, f" {text}", SYSTEM_PROMPT + ANSWER_CUE) for text in texts)
        )
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenizer.add_tokens(VIDEO_TOKEN, special_tokens=True)
    if len(tokenizer) > decoder.get_input_embeddings().num_embeddings:
        decoder.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=64)

    if not pretrained_name:
        # A head as small as transformers makes it cannot be confident while frozen, and so teaches the warm-up nothing.
        torch.nn.init.normal_(decoder.get_output_embeddings().weight, std=2 * decoder.config.hidden_size**-0.5)

    with torch.no_grad():
        blank = video_processor.process(torch.zeros(1, 3, 8, 8), timestamps=[0])["pixel_values_videos"]
        feature_size = pool_image(backbone, blank).shape[1]
    model_config = ResNetVLLMConfig(
        vision_config=backbone.config,
        text_config=decoder.config,
        pretrained_vision=pretrained_vision and isinstance(vision_model, str),
        frame_feature_size=feature_size,
        num_frames=video_processor.num_frames,
        video_token_id=tokenizer.convert_tokens_to_ids(VIDEO_TOKEN),
        attn_implementation=attention_of(vision_config=backbone, text_config=decoder),
        **(concept_settings(vision_model) if pretrained_vision else {}) | config,
    )
    model = ResNetVLLMForConditionalGeneration(model_config, keep_weights(backbone), keep_weights(decoder))
    set_up_generation(model, tokenizer)
    max_length = getattr(decoder.config, "max_position_embeddings", 2048)
    return model.eval(), ResNetVLLMProcessor(video_processor, tokenizer, max_length=max_length)
