"""The tasks. Importing this package registers them with `transformers.pipeline`."""

from transformers.pipelines import PIPELINE_REGISTRY

from .loading import DEFAULT_MODEL, VideoModelLoader
from .question_answering import VideoQuestionAnsweringPipeline

PIPELINE_REGISTRY.register_pipeline(
    "video-question-answering",
    pipeline_class=VideoQuestionAnsweringPipeline,
    pt_model=VideoModelLoader,
    default={"model": (DEFAULT_MODEL, "main")},
    type="multimodal",
)

__all__ = ["DEFAULT_MODEL", "VideoQuestionAnsweringPipeline"]
