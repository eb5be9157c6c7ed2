"""A new IterCoTok, from named parts or a preset."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM, ResNetConfig, T5Config
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from ..assembly import attention_of, keep_weights, load_tokenizer, preset_arguments, set_up_generation
from ..concepts import concept_settings
from ..parts import Part, feature_map, load_image_backbone, load_part, pixel_settings
from .configuration_itercotok import IterCoTokConfig
from .modeling_itercotok import IterCoTokForConditionalGeneration
from .processing_itercotok import PAPER_STREAMS, IterCoTokProcessor, IterCoTokVideoProcessor


def _tiny_resnet(*widths: int) -> ResNetConfig:
    return ResNetConfig(embedding_size=16, hidden_sizes=list(widths), depths=[1] * len(widths), layer_type="basic")


PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {
        "vision_model": [_tiny_resnet(16), _tiny_resnet(16, 32), _tiny_resnet(16, 32, 32)],
        "language_model": T5Config(
            vocab_size=256, d_model=64, d_kv=16, d_ff=128, num_layers=1, num_heads=4, dropout_rate=0.0
        ),
        "streams": ((16, 16), (8, 32), (4, 64)),
        "stream_hidden_size": 48,
        "stream_dropout": 0.0,
        "num_rounds": 2,
        "tokens_per_stream": 4,
        "selection_hidden_size": 32,
        "fusion_num_heads": 4,
        "fusion_dropout": 0.0,
    },
    "small": {
        "vision_model": ["microsoft/resnet-18", "microsoft/resnet-18", "microsoft/resnet-50"],
        "language_model": "google/flan-t5-small",
        "stream_dropout": 0.2,
        "num_rounds": 2,
        "tokens_per_stream": 4,
    },
    "paper": {"vision_model": "timm/efficientnet_b0.ra_in1k", "language_model": "google-t5/t5-base"},
}


def build_itercotok(preset: str, **overrides: Any) -> tuple[IterCoTokForConditionalGeneration, IterCoTokProcessor]:
    """An untrained `tiny`, `small` or `paper` model and its processor. `overrides` go to `assemble_itercotok`."""
    return assemble_itercotok(**preset_arguments(PRESETS, preset, overrides))


def assemble_itercotok(
    vision_model: Part | Sequence[Part],
    language_model: Part,
    *,
    streams: Sequence[Sequence[int]] = PAPER_STREAMS,
    texts: Iterable[str] = (),
    **config: Any,
) -> tuple[IterCoTokForConditionalGeneration, IterCoTokProcessor]:
    """Join an image model for each stream and a T5 with new co-tokenization rounds.

    Args:
        vision_model: The id or folder of a Hub or timm convolutional network, or a config for random weights. Each
            stream gets its own copy. Or a list of these, one for each stream. A stream of SigLIP's own size can
            have SigLIP, which in the last stream also gives the model concepts.
        language_model: The id or folder of a T5-style model, or a config.
        streams: Each stream's number of frames, and the side of its square frames.
        texts: What to fit a tokenizer to, where the language model is random and so has none.
        config: Further fields of `IterCoTokConfig`.
    """
    parts = list(vision_model) if isinstance(vision_model, list | tuple) else [vision_model] * len(streams)
    if len(parts) != len(streams):
        raise ValueError(f"Got {len(parts)} vision models for {len(streams)} streams. Give one, or one for each.")
    backbones = [load_image_backbone(part).eval() for part in parts]
    statistics = []
    widths = []
    for part, backbone, (_, side) in zip(parts, backbones, streams, strict=True):
        settings = pixel_settings(part, backbone.config)
        statistics.append(
            [settings.get("image_mean", IMAGENET_DEFAULT_MEAN), settings.get("image_std", IMAGENET_DEFAULT_STD)]
        )
        with torch.no_grad():
            widths.append(feature_map(backbone, torch.zeros(1, 3, side, side)).shape[-1])
    video_processor = IterCoTokVideoProcessor(streams=streams, stream_statistics=statistics)

    t5 = load_part(AutoModelForSeq2SeqLM, language_model)
    tokenizer = load_tokenizer(language_model, t5, texts)

    with torch.no_grad():
        sample = t5.eval().get_encoder()(tokenizer("What is the man doing?", return_tensors="pt").input_ids)[0]
    model_config = IterCoTokConfig(
        text_config=t5.config,
        backbone_configs=[backbone.config for backbone in backbones],
        backbone_widths=widths,
        text_scale=round(sample.square().mean().sqrt().item(), 2),
        decoder_start_token_id=tokenizer.pad_token_id,
        attn_implementation=attention_of(text_config=t5),
        **concept_settings(parts[-1]) | config,
    )
    model = IterCoTokForConditionalGeneration(model_config, list(map(keep_weights, backbones)), keep_weights(t5))
    set_up_generation(model, tokenizer)
    return model.eval(), IterCoTokProcessor(video_processor, tokenizer)
