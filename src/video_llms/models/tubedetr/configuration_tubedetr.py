"""TubeDETR's configuration."""

from typing import Any

from transformers import AutoConfig, ResNetConfig, RobertaConfig
from transformers.configuration_utils import SubConfigSpec

from ..base import VideoConfig


class TubeDETRConfig(VideoConfig):
    """Configures a [`TubeDETRForVideoGrounding`]. The defaults are the authors' model.

    Args:
        vision_config: A convolutional network, ResNet-101 by default.
        text_config: The text encoder, roberta-base by default.
        backbone_width: The channels of the last feature map. By default, those of the last stage.
        hidden_size: The width of the encoder and decoder.
        intermediate_size: That of their feed-forward layers.
        num_attention_heads: Their attention heads.
        encoder_layers: The depth of the video-text encoder.
        decoder_layers: The depth of the space-time decoder.
        dropout: In both.
        span_dropout: In the start and end head.
        stride: The slow branch reads every this-many-th frame.
        resolution: The shorter side of the frames that it was trained on.
        freeze_batch_norm: Keep the backbone's BatchNorm, stem and first stage as they are, as suits pretrained weights.
        positions_in_features: Also add positions to the features themselves. The authors add them only to attention's
            queries and keys, from which a model with random weights takes very long to learn where things are.
        time_in_cross_attention: As the authors do, give a frame's query its time code when it reads the frame too, and
            not only when it attends across time. DETR's weights have never seen that code, and lose their aim under it.
        augment: In training, crop at random in space and time, and always around the whole tube.
        box_weight: The weight of the L1 loss.
        giou_weight: The weight of the generalised IoU loss.
        span_weight: The weight of the start and end loss.
        guided_attention_weight: The weight of the loss on attention from outside the span.
    """

    model_type = "tubedetr"
    sub_configs_defaults = {
        "vision_config": SubConfigSpec(config_class=AutoConfig, model_type="resnet"),
        "text_config": SubConfigSpec(config_class=AutoConfig, model_type="roberta"),
    }

    vision_config: Any = None
    text_config: Any = None
    backbone_width: int | None = None
    hidden_size: int = 256
    intermediate_size: int = 2048
    num_attention_heads: int = 8
    encoder_layers: int = 6
    decoder_layers: int = 6
    dropout: float = 0.1
    span_dropout: float = 0.5
    stride: int = 5
    resolution: int = 224
    freeze_batch_norm: bool = True
    positions_in_features: bool = False
    time_in_cross_attention: bool = True
    augment: bool = False
    box_weight: float = 5.0
    giou_weight: float = 2.0
    span_weight: float = 10.0
    guided_attention_weight: float = 1.0

    def __post_init__(self, **kwargs: Any) -> None:
        self.vision_config = self.vision_config or ResNetConfig(depths=[3, 4, 23, 3])
        self.text_config = self.text_config or RobertaConfig(
            vocab_size=50265, max_position_embeddings=514, type_vocab_size=1, layer_norm_eps=1e-5
        )
        super().__post_init__(**kwargs)
        self.backbone_width = self.backbone_width or self.vision_config.hidden_sizes[-1]
