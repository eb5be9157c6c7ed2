"""VALOR: Vision-Audio-Language Omni-Perception Pretraining Model and Dataset."""

from ..architecture import Architecture
from .assembly import assemble_valor, build_valor
from .configuration_valor import ValorConfig
from .modeling_valor import ValorForConditionalGeneration
from .processing_valor import ValorProcessor, ValorVideoProcessor
from .schedules import SCHEDULES

Architecture(
    ValorConfig,
    ValorForConditionalGeneration,
    ValorProcessor,
    ValorVideoProcessor,
    build_valor,
    SCHEDULES,
    ("vision_model", "audio_model", "language_model"),
    takes_num_frames=True,
).register("valor")

__all__ = [
    "SCHEDULES",
    "ValorConfig",
    "ValorForConditionalGeneration",
    "ValorProcessor",
    "ValorVideoProcessor",
    "assemble_valor",
    "build_valor",
]
