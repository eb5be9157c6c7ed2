"""MV-GPT's configuration."""

from typing import Any

from transformers import AutoConfig
from transformers.configuration_utils import SubConfigSpec

from ..base import VideoConfig


class MVGPTConfig(VideoConfig):
    """Configures an [`MVGPTForConditionalGeneration`] or a head. `assemble_mvgpt` fills one in from named parts.

    Args:
        vision_config: The spatial half of the ViViT: a ViT whose `num_channels` is 3 for each frame of a tubelet.
        encoder_config: The text encoder, a BERT by default. The other new layers take its width and heads.
        text_config: The decoder, a GPT-2 by default.
        num_frames: Frames in a clip. The stock `video-classification` pipeline asks for this many.
        num_tubelets: Tubelets along time in a clip. Positions are interpolated for other lengths.
        num_temporal_layers: The depth of the temporal half of the ViViT.
        num_fusion_layers: Co-attention layers.
        dropout: On the tubelets' features, and in the temporal and co-attention layers.
        mask_probability: The share of an utterance's tokens that pretraining hides.
        forward_weight: The weight of the loss on generating the future utterance.
        backward_weight: The weight of the loss on generating the present one.
        masked_words_weight: The weight of the loss on the hidden tokens.
        forward_cls_token_id: CLS1, which starts the encoder's text, except in backward generation.
        forward_bos_token_id: BOS1, which starts a future utterance.
        decoder_start_token_id: BOS2, which starts a present utterance, a caption or an answer.
        mask_token_id: The encoder's token for a hidden one.
    """

    model_type = "mvgpt"
    sub_configs_defaults = {
        "vision_config": SubConfigSpec(config_class=AutoConfig, model_type="vit"),
        "encoder_config": SubConfigSpec(config_class=AutoConfig, model_type="bert"),
        "text_config": SubConfigSpec(config_class=AutoConfig, model_type="gpt2"),
    }

    vision_config: Any = None
    encoder_config: Any = None
    text_config: Any = None
    num_frames: int | None = None
    num_tubelets: int = 8
    num_temporal_layers: int = 1
    num_fusion_layers: int = 2
    dropout: float = 0.1
    mask_probability: float = 0.15
    forward_weight: float = 1.0
    backward_weight: float = 1.0
    masked_words_weight: float = 1.0
    forward_cls_token_id: int = 1
    forward_bos_token_id: int = 1
    decoder_start_token_id: int = 2
    mask_token_id: int = 103
    is_encoder_decoder: bool = True
