"""VALOR's configuration."""

from typing import Any

from transformers import AutoConfig
from transformers.configuration_utils import SubConfigSpec

from ..base import VideoConfig


class ValorConfig(VideoConfig):
    """Configures a [`ValorForConditionalGeneration`]. `assemble_valor` fills one in from named parts.

    Args:
        vision_config: A vision transformer, which reads each frame alone.
        audio_config: An Audio Spectrogram Transformer, or a Whisper model whose encoder is used.
        text_config: The decoder: a BERT with cross-attention.
        num_frames: Frames in a clip. Their embeddings are interpolated for other numbers.
        num_audio_clips: Stretches of sound in a clip.
        tokens_per_frame: If set, neighbouring tokens are averaged down to this many.
        tokens_per_audio_clip: The same, for sound.
        mask_token_id: The token at which the decoder predicts.
    """

    model_type = "valor"
    sub_configs_defaults = {
        "vision_config": SubConfigSpec(config_class=AutoConfig, model_type="vit"),
        "audio_config": SubConfigSpec(config_class=AutoConfig, model_type="audio-spectrogram-transformer"),
        "text_config": SubConfigSpec(config_class=AutoConfig, model_type="bert"),
    }

    vision_config: Any = None
    audio_config: Any = None
    text_config: Any = None
    num_frames: int = 8
    num_audio_clips: int = 1
    tokens_per_frame: int | None = None
    tokens_per_audio_clip: int | None = None
    mask_token_id: int = 103
    decoder_start_token_id: int = 101
    is_encoder_decoder: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.text_config.is_decoder = self.text_config.add_cross_attention = True
