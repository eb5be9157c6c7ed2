"""A new TubeDETR, from named parts or a preset."""

from collections.abc import Iterable
from typing import Any

import torch
from transformers import AutoModel, ResNetConfig

from ..assembly import attention_of, keep_weights, load_tokenizer, preset_arguments, tiny_bert
from ..parts import Part, feature_map, load_image_backbone, load_part, pixel_settings
from .configuration_tubedetr import TubeDETRConfig
from .detr import detr_settings, load_detr_weights
from .modeling_tubedetr import TubeDETRForVideoGrounding
from .processing_tubedetr import TubeDETRProcessor, TubeDETRVideoProcessor

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {
        "vision_model": ResNetConfig(embedding_size=16, hidden_sizes=[16, 32], depths=[1, 1], layer_type="basic"),
        "text_model": tiny_bert(),
        "resolution": 32,
        "stride": 2,
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_attention_heads": 4,
        "encoder_layers": 1,
        "decoder_layers": 2,
        "dropout": 0.0,
        "span_dropout": 0.0,
        "positions_in_features": True,
    },
    "small": {
        "vision_model": "facebook/detr-resnet-50",
        "text_model": "sentence-transformers/all-MiniLM-L6-v2",
        # The backbone is most of the cost, and runs on the fast branch's frames too. So it has fewer frames, all slow.
        "fps": 2.5,
        "stride": 1,
        "augment": True,
        # A DETR brings its own transformer. This one is for any other backbone.
        "hidden_size": 128,
        "intermediate_size": 512,
        "encoder_layers": 2,
        "decoder_layers": 3,
        "positions_in_features": True,
    },
    "paper": {"vision_model": "microsoft/resnet-101", "text_model": "FacebookAI/roberta-base", "augment": True},
}


def build_tubedetr(preset: str, **overrides: Any) -> tuple[TubeDETRForVideoGrounding, TubeDETRProcessor]:
    """An untrained `tiny`, `small` or `paper` model and its processor. `overrides` go to `assemble_tubedetr`."""
    return assemble_tubedetr(**preset_arguments(PRESETS, preset, overrides))


def assemble_tubedetr(
    vision_model: Part,
    text_model: Part,
    *,
    fps: float = TubeDETRVideoProcessor.fps,
    use_answer: bool = True,
    texts: Iterable[str] = (),
    **config: Any,
) -> tuple[TubeDETRForVideoGrounding, TubeDETRProcessor]:
    """Join a convolutional network and a text encoder. Each is a Hub id or a folder, or a config for random weights.

    Args:
        vision_model: If it is a DETR, the encoder, the decoder and the box head are that model's too, sizes and all.
        fps: Frames that it reads for each second, in training and by default in use.
        use_answer: If false, the grounder reads the question alone.
        texts: What to fit a tokenizer to, where the text model is random and so has none.
        config: Further fields of `TubeDETRConfig`.
    """
    detr = detr_settings(vision_model) if isinstance(vision_model, str) else None
    backbone = load_image_backbone(detr.pop("vision_config") if detr else vision_model).eval()
    text_encoder = load_part(AutoModel, text_model)
    tokenizer = load_tokenizer(text_model, text_encoder, texts)
    with torch.no_grad():
        backbone_width = feature_map(backbone, torch.zeros(1, 3, 32, 32)).shape[-1]
    model_config = TubeDETRConfig(
        vision_config=backbone.config,
        text_config=text_encoder.config,
        backbone_width=backbone_width,
        attn_implementation=attention_of(vision_config=backbone, text_config=text_encoder),
        **{"freeze_batch_norm": isinstance(vision_model, str)} | config | (detr or {}),
    )
    settings = pixel_settings(vision_model, backbone.config)
    video_processor = TubeDETRVideoProcessor(resolution=model_config.resolution, fps=fps, **settings)
    model = TubeDETRForVideoGrounding(model_config, keep_weights(backbone), keep_weights(text_encoder))
    if detr:
        load_detr_weights(model, str(vision_model))
    return model.eval(), TubeDETRProcessor(video_processor, tokenizer, use_answer)
