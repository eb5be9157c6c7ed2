"""The record that ties an architecture's classes together."""

from collections.abc import Callable
from dataclasses import dataclass

from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForImageTextToText,
    AutoProcessor,
    AutoVideoProcessor,
    PreTrainedConfig,
    PreTrainedModel,
    ProcessorMixin,
)

from .processing import ReadingVideoProcessor


@dataclass(frozen=True)
class Architecture:
    """
    Attributes:
        build: From a preset's name, and overrides, to a new model and its processor.
    """

    config: type[PreTrainedConfig]
    model: type[PreTrainedModel]
    processor: type[ProcessorMixin]
    video_processor: type[ReadingVideoProcessor]
    build: Callable[..., tuple[PreTrainedModel, ProcessorMixin]]

    def register(self) -> None:
        AutoConfig.register(self.config.model_type, self.config)
        AutoModel.register(self.config, self.model)
        AutoModelForImageTextToText.register(self.config, self.model)
        AutoProcessor.register(self.config, self.processor)
        AutoVideoProcessor.register(self.config, self.video_processor)
