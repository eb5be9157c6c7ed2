"""One stage runner, and a thin subclass for each architecture."""

from .grounded_qa import GroundedQATrainer
from .itercotok import IterCoTokTrainer
from .mvgpt import MVGPTTrainer
from .resnet_vllm import ResNetVLLMTrainer
from .stages import Stage
from .trainer import TRAINERS, VideoTrainer
from .tubedetr import TubeDETRTrainer
from .valor import ValorTrainer

__all__ = [
    "TRAINERS",
    "GroundedQATrainer",
    "IterCoTokTrainer",
    "MVGPTTrainer",
    "ResNetVLLMTrainer",
    "Stage",
    "TubeDETRTrainer",
    "ValorTrainer",
    "VideoTrainer",
]
