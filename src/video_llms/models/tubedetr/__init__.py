"""TubeDETR: Spatio-Temporal Video Grounding with Transformers."""

from ..architecture import Architecture
from .assembly import assemble_tubedetr, build_tubedetr
from .configuration_tubedetr import TubeDETRConfig
from .modeling_tubedetr import TubeDETRForVideoGrounding
from .processing_tubedetr import TubeDETRProcessor, TubeDETRVideoProcessor
from .schedules import SCHEDULES

Architecture(
    TubeDETRConfig,
    TubeDETRForVideoGrounding,
    TubeDETRProcessor,
    TubeDETRVideoProcessor,
    build_tubedetr,
    SCHEDULES,
    ("vision_model", "text_model"),
).register("tubedetr")

__all__ = [
    "SCHEDULES",
    "TubeDETRConfig",
    "TubeDETRForVideoGrounding",
    "TubeDETRProcessor",
    "TubeDETRVideoProcessor",
    "assemble_tubedetr",
    "build_tubedetr",
]
