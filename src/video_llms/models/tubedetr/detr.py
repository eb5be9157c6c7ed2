"""Start a TubeDETR from a pretrained DETR, whose backbone, encoder, decoder and box head it shares."""

import re
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import PreTrainedConfig, ResNetConfig
from transformers.utils import SAFE_WEIGHTS_NAME, cached_file

from ...checkpoints import locate_checkpoint
from .original import UNUSED, rename

RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
# From the names on the Hub to the authors' own, which `rename` knows.
RENAMES = [
    (r"^model\.backbone\.conv_encoder\.model\.", "backbone.0.body."),
    (r"^model\.", ""),
    (r"^decoder\.layernorm\.", "decoder.norm."),
    (r"\.self_attn_layer_norm\.", ".norm1."),
    (r"\.encoder_attn_layer_norm\.", ".norm3."),
    (r"\.final_layer_norm\.", ".norm4."),
    (r"\.encoder_attn\.", ".cross_attn_image."),
    (r"\.fc(\d)\.", r".linear\1."),
    (r"^bbox_predictor\.", "bbox_embed."),
    (r"^query_position_embeddings\.", "query_embed."),
    (r"^class_labels_classifier\.", "class_embed."),
]
# DETR has 100 queries, and TubeDETR one. Alone, this one of facebook/detr-resnet-50's most often boxes a frame's main
# subject. It was chosen on Kinetics frames, where the mean of all 100 mostly boxes the background.
MAIN_SUBJECT_QUERY = 71
NOT_IN_DETR = ("text_encoder.", "text_projection.", "fast_encoder.", "fast_residual.", "span_head.")


def detr_settings(name: str) -> dict[str, Any] | None:
    """The backbone's config and the transformer's sizes, or None if this model is not a DETR."""
    locate_checkpoint(name)
    config, _ = PreTrainedConfig.get_config_dict(name)
    if config.get("model_type") != "detr":
        return None
    if config.get("backbone") not in RESNET_DEPTHS or config.get("dilation"):
        raise ValueError(
            f"{name}: is not a DETR with a plain ResNet-50 or ResNet-101, such as facebook/detr-resnet-50."
        )
    return {
        "vision_config": ResNetConfig(depths=RESNET_DEPTHS[config["backbone"]]),
        "hidden_size": config["d_model"],
        "intermediate_size": config["encoder_ffn_dim"],
        "num_attention_heads": config["encoder_attention_heads"],
        "encoder_layers": config["encoder_layers"],
        "decoder_layers": config["decoder_layers"],
        "positions_in_features": False,
        "time_in_cross_attention": False,
    }


def load_detr_weights(model: torch.nn.Module, name: str) -> None:
    """The file is read directly, because transformers' own DETR needs timm for this backbone."""
    weights = {}
    for key, tensor in load_file(cached_file(name, SAFE_WEIGHTS_NAME)).items():
        for pattern, replacement in RENAMES:
            key = re.sub(pattern, replacement, key)
        if not UNUSED.search(key):
            weights[rename(key)] = tensor

    # torch's attention keeps its query, key and value projections as one tensor.
    for key in [key for key in weights if ".q_proj." in key]:
        layer, _, kind = key.partition(".q_proj.")
        weights[f"{layer}.in_proj_{kind}"] = torch.cat([weights.pop(f"{layer}.{it}_proj.{kind}") for it in "qkv"])
    needed = {key for key in model.state_dict() if not (key.startswith(NOT_IN_DETR) or UNUSED.search(key))}
    if wrong := sorted(needed ^ weights.keys()):
        raise ValueError(f"{name}: is not laid out as facebook/detr-resnet-50 is. For one, it differs in {wrong[0]}.")

    weights["input_projection.weight"] = weights["input_projection.weight"].flatten(1)
    # Other DETRs order their queries otherwise, and may have fewer. Training makes up for a worse start.
    weights["query"] = weights["query"][MAIN_SUBJECT_QUERY % len(weights["query"])][None]
    model.load_state_dict(weights, strict=False)
