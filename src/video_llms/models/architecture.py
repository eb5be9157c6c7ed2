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

ARCHITECTURES: dict[str, "Architecture"] = {}


@dataclass(frozen=True)
class Architecture:
    """
    Attributes:
        build: From a preset's name, and overrides, to a new model and its processor.
        parts: The overrides that name a pretrained part, which the command line offers.
    """

    config: type[PreTrainedConfig]
    model: type[PreTrainedModel]
    processor: type[ProcessorMixin]
    video_processor: type[ReadingVideoProcessor] | None
    build: Callable[..., tuple[PreTrainedModel, ProcessorMixin]]
    parts: tuple[str, ...] = ("vision_model", "language_model")

    def register(self, name: str) -> None:
        """Make it known to the Auto classes, and to the command line by `name`."""
        ARCHITECTURES[name] = self
        AutoConfig.register(self.config.model_type, self.config)
        AutoModel.register(self.config, self.model)
        if self.model.can_generate():
            AutoModelForImageTextToText.register(self.config, self.model)
        AutoProcessor.register(self.config, self.processor)
        if self.video_processor:
            AutoVideoProcessor.register(self.config, self.video_processor)
