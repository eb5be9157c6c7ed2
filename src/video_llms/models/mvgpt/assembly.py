"""A new MV-GPT, from named parts or a preset."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from transformers import (
    AutoModel,
    GPT2Config,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from ..assembly import (
    attention_of,
    keep_weights,
    load_tokenizer,
    preset_arguments,
    set_up_generation,
    tiny_bert,
    tiny_vit,
)
from ..concepts import concept_settings
from ..parts import Part, load_causal_lm, load_image_backbone, load_part, pixel_settings
from .configuration_mvgpt import MVGPTConfig
from .modeling_mvgpt import MVGPTForConditionalGeneration
from .processing_mvgpt import BACKWARD_BOS, BACKWARD_CLS, FORWARD_BOS, FORWARD_CLS, MVGPTProcessor, MVGPTVideoProcessor

_NO_DROPOUT = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
_NO_TOKENS = {"vocab_size": 256, "bos_token_id": None, "eos_token_id": None}

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {
        "vision_model": tiny_vit(),
        "text_model": tiny_bert(),
        "language_model": GPT2Config(
            n_embd=64, n_layer=2, n_head=4, initializer_range=0.08, **_NO_DROPOUT, **_NO_TOKENS
        ),
        "num_frames": 8,
        "num_fusion_layers": 1,
        "dropout": 0.0,
    },
    "small": {
        "vision_model": "google/siglip-base-patch16-224",
        "text_model": "sentence-transformers/all-MiniLM-L6-v2",
        "language_model": "distilbert/distilgpt2",
        "num_frames": 16,
        "num_concepts": 0,  # its last stage trains the ViT, which would move the frames away from the concepts
        "num_fusion_layers": 1,
        "num_beams": 3,
    },
    "paper": {
        "vision_model": "google/vit-base-patch16-224",
        "text_model": "google-bert/bert-base-uncased",
        "language_model": "openai-community/gpt2",
        "num_beams": 5,
    },
}


def build_mvgpt(preset: str, **overrides: Any) -> tuple[MVGPTForConditionalGeneration, MVGPTProcessor]:
    """An untrained `tiny`, `small` or `paper` model and its processor. `overrides` go to `assemble_mvgpt`."""
    return assemble_mvgpt(**preset_arguments(PRESETS, preset, overrides))


def assemble_mvgpt(
    vision_model: Part,
    text_model: Part,
    language_model: Part,
    *,
    num_frames: int = 32,
    tubelet_frames: int = 4,
    num_beams: int = 1,
    use_speech: bool = True,
    texts: Iterable[str] = (),
    **config: Any,
) -> tuple[MVGPTForConditionalGeneration, MVGPTProcessor]:
    """Join a ViT, a BERT and a GPT-2. Each is a Hub id or a folder, or a config for random weights.

    Args:
        vision_model: A ViT, or the image half of a model like SigLIP.
        text_model: A BERT-style encoder, for the speech.
        language_model: A causal language model, which writes the caption.
        num_frames: Frames in a clip.
        tubelet_frames: Frames in a tubelet.
        num_beams: The width of the model's default search.
        use_speech: If false, the model sees only the frames, and no transcript is ever looked up.
        texts: What to fit a tokenizer to, where a text model is random and so has none.
        config: Further fields of `MVGPTConfig`.
    """
    spatial = load_image_backbone(vision_model)
    video_processor = MVGPTVideoProcessor(
        num_frames=num_frames, tubelet_frames=tubelet_frames, **pixel_settings(vision_model, spatial.config)
    )
    _inflate_patches(spatial, tubelet_frames, pretrained=isinstance(vision_model, str))

    texts = list(texts) if not (isinstance(text_model, str) and isinstance(language_model, str)) else []
    encoder = load_part(AutoModel, text_model)
    decoder = load_causal_lm(language_model)
    tokenizer = load_tokenizer(text_model, encoder, texts)
    decoder_tokenizer = load_tokenizer(language_model, decoder, texts)
    decoder_tokenizer.pad_token = decoder_tokenizer.pad_token or decoder_tokenizer.eos_token
    _add_tokens(encoder, tokenizer, [FORWARD_CLS, BACKWARD_CLS], tokenizer.cls_token_id)
    _add_tokens(decoder, decoder_tokenizer, [FORWARD_BOS, BACKWARD_BOS], decoder_tokenizer.bos_token_id)

    start = decoder_tokenizer.convert_tokens_to_ids(BACKWARD_BOS)
    model_config = MVGPTConfig(
        vision_config=spatial.config,
        encoder_config=encoder.config,
        text_config=decoder.config,
        num_tubelets=-(-num_frames // tubelet_frames),
        forward_cls_token_id=tokenizer.convert_tokens_to_ids(FORWARD_CLS),
        forward_bos_token_id=decoder_tokenizer.convert_tokens_to_ids(FORWARD_BOS),
        decoder_start_token_id=start,
        mask_token_id=tokenizer.mask_token_id,
        attn_implementation=attention_of(vision_config=spatial, encoder_config=encoder, text_config=decoder),
        num_frames=num_frames,
        **concept_settings(vision_model) | config,
    )
    model = MVGPTForConditionalGeneration(model_config, *map(keep_weights, (spatial, encoder, decoder)))
    set_up_generation(model, decoder_tokenizer, num_beams=num_beams)
    return model.eval(), MVGPTProcessor(video_processor, decoder_tokenizer, tokenizer, use_speech)


@torch.no_grad()
def _inflate_patches(vit: PreTrainedModel, frames: int, pretrained: bool) -> None:
    """Widen the patch convolution to a tubelet. A pretrained one starts by reading the central frame, as in ViViT."""
    convolutions = [module for module in vit.modules() if isinstance(module, nn.Conv2d)]
    if len(convolutions) != 1 or not hasattr(vit.config, "num_channels"):
        raise ValueError(f"{vit.name_or_path or type(vit).__name__} is not a vision transformer with plain patches.")
    patches = convolutions[0]
    image_weight = convolutions[0].weight
    patches.in_channels = vit.config.num_channels = 3 * frames
    patches.weight = nn.Parameter(image_weight.new_zeros(len(image_weight), 3 * frames, *patches.kernel_size))
    if pretrained:
        patches.weight.unflatten(1, (frames, 3))[:, frames // 2] = image_weight
    else:
        patches.reset_parameters()
    for module in vit.modules():
        if hasattr(module, "num_channels"):
            module.num_channels = 3 * frames


@torch.no_grad()
def _add_tokens(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, tokens: list[str], like: int | None
) -> None:
    """The new tokens start as copies of one that the model already knows in their place."""
    tokenizer.add_tokens(tokens, special_tokens=True)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    if like is not None:
        embeddings = model.get_input_embeddings().weight
        embeddings[tokenizer.convert_tokens_to_ids(tokens)] = embeddings[like].clone()
