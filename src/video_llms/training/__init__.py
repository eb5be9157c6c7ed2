"""One stage runner, and a thin subclass for each architecture."""

from ..models.resnet_vllm import ResNetVLLMConfig
from .resnet_vllm import ResNetVLLMTrainer
from .stages import Stage
from .trainer import VideoTrainer

TRAINERS: dict[str, type[VideoTrainer]] = {ResNetVLLMConfig.model_type: ResNetVLLMTrainer}

__all__ = ["TRAINERS", "ResNetVLLMTrainer", "Stage", "VideoTrainer"]
