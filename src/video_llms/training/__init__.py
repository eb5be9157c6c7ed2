"""One stage runner, and a thin subclass for each architecture."""

from .grounded_qa import GroundedQATrainer
from .hub import HubVideoTrainer
from .itercotok import IterCoTokTrainer
from .mvgpt import MVGPTTrainer
from .resnet_vllm import ResNetVLLMTrainer
from .search import search_stages
from .stages import Stage
from .trainer import TRAINERS, VideoTrainer, trainer_class_for
from .tubedetr import TubeDETRTrainer
from .valor import ValorTrainer

__all__ = [
    "TRAINERS",
    "GroundedQATrainer",
    "HubVideoTrainer",
    "IterCoTokTrainer",
    "MVGPTTrainer",
    "ResNetVLLMTrainer",
    "Stage",
    "TubeDETRTrainer",
    "ValorTrainer",
    "VideoTrainer",
    "search_stages",
    "trainer_class_for",
]
