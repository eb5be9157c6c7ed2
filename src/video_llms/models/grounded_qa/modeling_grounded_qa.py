"""GroundedQA: one model answers the question, and another tracks the answer."""

from typing import Any, Self

from transformers import (
    AutoModel,
    AutoModelForImageTextToText,
    AutoModelForZeroShotObjectDetection,
    GenerationMixin,
    PreTrainedModel,
)

from ..base import VideoConfig, VideoPreTrainedModel
from .configuration_grounded_qa import GroundedQAConfig


class GroundedQAForConditionalGeneration(VideoPreTrainedModel, GenerationMixin):
    """Holds an `answerer` and a `grounder` as one checkpoint. Calling it, or `generate`, runs the answerer.

    Example:
        >>> model, processor = build_grounded_qa("tiny")
        >>> track = pipeline("grounded-video-question-answering", model=model, processor=processor)
        >>> tracks = track("clip.mp4", "Which cup hides the ball?")[0]["tracks"]
    """

    config_class = GroundedQAConfig
    can_track = True

    def __init__(
        self,
        config: GroundedQAConfig,
        answerer: PreTrainedModel | None = None,
        grounder: PreTrainedModel | None = None,
    ) -> None:
        super().__init__(config)
        self.answerer = answerer or AutoModelForImageTextToText.from_config(config.answerer_config)
        self.grounder = grounder or grounder_class(config.grounder_config).from_config(config.grounder_config)
        self.generation_config = self.answerer.generation_config
        self.post_init()

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Self:
        """The checkpoint's generation settings are the answerer's."""
        loaded = super().from_pretrained(*args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        model.answerer.generation_config = model.generation_config
        return loaded

    def get_input_embeddings(self) -> Any:
        return self.answerer.get_input_embeddings()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.answerer(*args, **kwargs)

    def generate(self, *args: Any, **kwargs: Any) -> Any:
        return self.answerer.generate(*args, **kwargs)


def grounder_class(config: Any) -> Any:
    return AutoModel if isinstance(config, VideoConfig) else AutoModelForZeroShotObjectDetection
