"""Ask questions of video, and train small video models. Importing this registers our models and tasks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .media import Clip, VideoError, load_video
from .models.resnet_vllm import (
    ResNetVLLMConfig,
    ResNetVLLMForConditionalGeneration,
    ResNetVLLMProcessor,
    ResNetVLLMVideoProcessor,
    assemble_resnet_vllm,
    build_resnet_vllm,
)
from .pipelines import VideoQuestionAnsweringPipeline

if TYPE_CHECKING:
    from .data.benchmarks import load_benchmark
    from .data.tables import load_table
    from .metrics import load_metric
    from .training import ResNetVLLMTrainer, Stage, VideoTrainer

# Imported on first use: answering a question needs neither Trainer, datasets nor evaluate.
_LAZY = {
    "load_benchmark": ".data.benchmarks",
    "load_table": ".data.tables",
    "load_metric": ".metrics",
    "ResNetVLLMTrainer": ".training",
    "Stage": ".training",
    "VideoTrainer": ".training",
}

__all__ = [
    "Clip",
    "ResNetVLLMConfig",
    "ResNetVLLMForConditionalGeneration",
    "ResNetVLLMProcessor",
    "ResNetVLLMTrainer",
    "ResNetVLLMVideoProcessor",
    "Stage",
    "VideoError",
    "VideoQuestionAnsweringPipeline",
    "VideoTrainer",
    "assemble_resnet_vllm",
    "build_resnet_vllm",
    "load_benchmark",
    "load_metric",
    "load_table",
    "load_video",
]


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module(".metrics", __name__)
    if name in _LAZY:
        return getattr(import_module(_LAZY[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
