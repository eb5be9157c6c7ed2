"""A new VALOR, from named parts or a preset."""

from collections.abc import Iterable
from typing import Any

from transformers import ASTConfig, AutoFeatureExtractor, AutoModel, AutoModelForCausalLM

from ..assembly import (
    TINY_TRANSFORMER,
    attention_of,
    keep_weights,
    load_tokenizer,
    preset_arguments,
    set_up_generation,
    tiny_bert,
    tiny_vit,
)
from ..concepts import concept_settings
from ..parts import SIGLIP_2, Part, load_image_backbone, load_part, pixel_settings
from .configuration_valor import ValorConfig
from .modeling_valor import ValorForConditionalGeneration, sound_half
from .processing_valor import ValorProcessor, ValorVideoProcessor

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {
        "vision_model": tiny_vit(),
        "audio_model": ASTConfig(
            num_mel_bins=32, max_length=208, frequency_stride=16, time_stride=16, **TINY_TRANSFORMER
        ),
        "language_model": tiny_bert(num_hidden_layers=2),
        "num_frames": 4,
    },
    "small": {
        "vision_model": SIGLIP_2,
        "audio_model": "openai/whisper-tiny",
        "language_model": "sentence-transformers/all-MiniLM-L6-v2",
        "num_frames": 4,
        "tokens_per_frame": 1,
        "tokens_per_audio_clip": 15,
    },
    "paper": {
        "vision_model": "openai/clip-vit-base-patch16",
        "audio_model": "MIT/ast-finetuned-audioset-10-10-0.4593",
        "language_model": "google-bert/bert-base-uncased",
    },
}


def build_valor(preset: str, **overrides: Any) -> tuple[ValorForConditionalGeneration, ValorProcessor]:
    """An untrained `tiny`, `small` or `paper` model and its processor. `overrides` go to `assemble_valor`."""
    return assemble_valor(**preset_arguments(PRESETS, preset, overrides))


def assemble_valor(
    vision_model: Part, audio_model: Part, language_model: Part, *, texts: Iterable[str] = (), **config: Any
) -> tuple[ValorForConditionalGeneration, ValorProcessor]:
    """Join three parts. Each is a Hub id or a folder, or a config for random weights.

    Args:
        vision_model: A vision transformer, or the image half of a model like CLIP.
        audio_model: An Audio Spectrogram Transformer, or a named Whisper model.
        language_model: A BERT. It gains new cross-attention layers.
        texts: What to fit a tokenizer to, where the language model is random and so has none.
        config: Further fields of `ValorConfig`.
    """
    vision = load_image_backbone(vision_model)
    audio = sound_half(load_part(AutoModel, audio_model))
    if audio.config.model_type not in ("audio-spectrogram-transformer", "whisper"):
        raise ValueError(f"{audio_model} is neither an Audio Spectrogram Transformer nor Whisper.")
    if isinstance(audio_model, str):
        audio_settings = AutoFeatureExtractor.from_pretrained(audio_model).to_dict()
    else:
        audio_settings = {"feature_extractor_type": "ASTFeatureExtractor"}
        audio_settings |= {name: getattr(audio_model, name) for name in ("num_mel_bins", "max_length")}

    decoder = load_part(AutoModelForCausalLM, language_model, is_decoder=True, add_cross_attention=True)
    tokenizer = load_tokenizer(language_model, decoder, texts)
    tokenizer.eos_token = tokenizer.sep_token
    model_config = ValorConfig(
        vision_config=vision.config,
        audio_config=audio.config,
        text_config=decoder.config,
        mask_token_id=tokenizer.mask_token_id,
        decoder_start_token_id=tokenizer.cls_token_id,
        attn_implementation=attention_of(vision_config=vision, audio_config=audio, text_config=decoder),
        **concept_settings(vision_model) | config,
    )
    video_processor = ValorVideoProcessor(
        num_frames=model_config.num_frames,
        num_audio_clips=model_config.num_audio_clips,
        audio_settings=audio_settings,
        pad_waveform=False,
        **pixel_settings(vision_model, vision.config),
    )
    model = ValorForConditionalGeneration(model_config, *map(keep_weights, (vision, audio, decoder)))
    set_up_generation(model, tokenizer)
    return model.eval(), ValorProcessor(video_processor, tokenizer)
