"""Load the image backbones and language models that architectures are assembled from."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional as F
from transformers import (
    AutoConfig,
    AutoImageProcessor,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedConfig,
    PreTrainedModel,
)

from ..extras import require

# A Hub id or folder, or a config for random weights.
type Part = str | PreTrainedConfig

SIGLIP_2 = "google/siglip2-base-patch16-224"
SIGLIP_GRID = 4


def load_part(auto_class: Any, part: Part, dtype: torch.dtype = torch.float32, **settings: Any) -> PreTrainedModel:
    """In `dtype`, whatever precision it was saved in. `settings` change its config."""
    if isinstance(part, str):
        return auto_class.from_pretrained(part, dtype=dtype, **settings)
    part.update(settings)
    return auto_class.from_config(part, dtype=dtype)


def load_image_backbone(part: Part, pretrained: bool = True) -> PreTrainedModel:
    """Any Hub or timm image model in fp32, or the image half of one like CLIP."""
    if isinstance(part, str) and part.startswith("timm/"):
        require("timm", "timm")
    if isinstance(part, str) and pretrained:
        return load_part(AutoModel, part).get_encoder("image")

    config = AutoConfig.from_pretrained(part) if isinstance(part, str) else part
    backbone = load_part(AutoModel, getattr(config, "vision_config", config))
    for module in backbone.modules():
        # torch's own start for a CNN. It is smaller than ResNet's usual one, and so learns faster behind BatchNorm.
        if isinstance(module, nn.Conv2d):
            module.reset_parameters()
    return backbone


def joins_pictures_and_words(name: str) -> bool:
    """Whether it is a whole SigLIP, whose pooled vector for a picture lies close to that for its description."""
    return AutoConfig.from_pretrained(name).model_type == "siglip"


def pixel_settings(name: Part, config: PreTrainedConfig) -> dict[str, Any]:
    """The size and normalisation that a pretrained backbone was trained with, as a video processor's arguments."""
    if not isinstance(name, str):
        return {"size": dict.fromkeys(("height", "width"), config.image_size)} if hasattr(config, "image_size") else {}
    if timm_settings := getattr(config, "pretrained_cfg", None):
        side = timm_settings["input_size"][-1]
        mean = timm_settings["mean"]
        std = timm_settings["std"]
    else:
        processor = AutoImageProcessor.from_pretrained(name)
        side = getattr(config, "image_size", 224)
        mean = processor.image_mean
        std = processor.image_std
    return {"size": {"height": side, "width": side}, "image_mean": list(mean), "image_std": list(std)}


def pool_image(backbone: PreTrainedModel, pixel_values: torch.Tensor, trained_pooler: bool = False) -> torch.Tensor:
    """`(images, 3, H, W)` to one vector each. A vision transformer's pooler is often untrained, and so not used."""
    outputs = backbone(pixel_values.to(backbone.dtype, memory_format=torch.channels_last))
    is_transformer = outputs.last_hidden_state.ndim == 3
    if is_transformer and not trained_pooler:
        return outputs.last_hidden_state.mean(1)
    return outputs.pooler_output.flatten(1)


def feature_map(backbone: PreTrainedModel, pixel_values: torch.Tensor) -> torch.Tensor:
    """`(images, 3, H, W)` to the last map of a convolutional network or of SigLIP, `(images, h, w, channels)`.

    SigLIP's patches are averaged to a coarse grid. At each place, its pooled vector comes before that place's own.
    """
    is_siglip = backbone.config.model_type == "siglip_vision_model"
    is_transformer = hasattr(backbone.config, "patch_size") and hasattr(backbone.config, "num_attention_heads")
    if is_transformer and not is_siglip:
        name = backbone.name_or_path or type(backbone).__name__
        raise ValueError(f"{name} is not a convolutional network, nor SigLIP.")
    outputs = backbone(pixel_values.to(backbone.dtype, memory_format=torch.channels_last))
    if not is_siglip:
        return outputs.last_hidden_state.movedim(1, -1)

    side = backbone.config.image_size // backbone.config.patch_size
    patches = outputs.last_hidden_state.mT.unflatten(-1, (side, side))
    places = F.adaptive_avg_pool2d(patches, SIGLIP_GRID).movedim(1, -1)
    return torch.cat([outputs.pooler_output[:, None, None].expand_as(places), places], -1)


def load_causal_lm(part: Part, dtype: torch.dtype = torch.float32) -> PreTrainedModel:
    """Any causal language model, or the one inside a LLaVA-style checkpoint."""
    if not (isinstance(part, str) and hasattr(AutoConfig.from_pretrained(part), "vision_config")):
        return load_part(AutoModelForCausalLM, part, dtype)

    whole = load_part(AutoModelForImageTextToText, part, dtype)
    decoder = whole.get_decoder()
    head = whole.get_output_embeddings()
    decoder.config.tie_word_embeddings = head.weight is decoder.get_input_embeddings().weight
    with torch.device("meta"):
        language_model = AutoModelForCausalLM.from_config(decoder.config)
    setattr(language_model, language_model.base_model_prefix, decoder)
    language_model.set_output_embeddings(head)
    return language_model
