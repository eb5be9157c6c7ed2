"""IterCoTok: Video Question Answering with Iterative Video-Text Co-Tokenization."""

from ..architecture import Architecture
from .assembly import assemble_itercotok, build_itercotok
from .configuration_itercotok import IterCoTokConfig
from .modeling_itercotok import IterCoTokForConditionalGeneration
from .processing_itercotok import IterCoTokProcessor, IterCoTokVideoProcessor
from .schedules import SCHEDULES

Architecture(
    IterCoTokConfig,
    IterCoTokForConditionalGeneration,
    IterCoTokProcessor,
    IterCoTokVideoProcessor,
    build_itercotok,
    SCHEDULES,
).register("itercotok")

__all__ = [
    "SCHEDULES",
    "IterCoTokConfig",
    "IterCoTokForConditionalGeneration",
    "IterCoTokProcessor",
    "IterCoTokVideoProcessor",
    "assemble_itercotok",
    "build_itercotok",
]
