"""MV-GPT: End-to-end Generative Pretraining for Multimodal Video Captioning."""

from transformers import AutoModelForVideoClassification

from ..architecture import Architecture
from .assembly import assemble_mvgpt, build_mvgpt
from .configuration_mvgpt import MVGPTConfig
from .heads import MVGPTForQuestionAnswering, MVGPTForRetrieval, MVGPTForVideoClassification
from .modeling_mvgpt import MVGPTForConditionalGeneration
from .processing_mvgpt import MVGPTProcessor, MVGPTVideoProcessor
from .schedules import SCHEDULES

Architecture(
    MVGPTConfig,
    MVGPTForConditionalGeneration,
    MVGPTProcessor,
    MVGPTVideoProcessor,
    build_mvgpt,
    SCHEDULES,
    ("vision_model", "text_model", "language_model"),
    takes_num_frames=True,
).register("mvgpt")
AutoModelForVideoClassification.register(MVGPTConfig, MVGPTForVideoClassification)

__all__ = [
    "SCHEDULES",
    "MVGPTConfig",
    "MVGPTForConditionalGeneration",
    "MVGPTForQuestionAnswering",
    "MVGPTForRetrieval",
    "MVGPTForVideoClassification",
    "MVGPTProcessor",
    "MVGPTVideoProcessor",
    "assemble_mvgpt",
    "build_mvgpt",
]
