"""TubeDETR: Spatio-Temporal Video Grounding with Transformers."""

from ..architecture import Architecture
from .assembly import assemble_tubedetr, build_tubedetr
from .configuration_tubedetr import TubeDETRConfig
from .modeling_tubedetr import TubeDETRForVideoGrounding
from .processing_tubedetr import TubeDETRProcessor, TubeDETRVideoProcessor

ARCHITECTURE = Architecture(
    TubeDETRConfig,
    TubeDETRForVideoGrounding,
    TubeDETRProcessor,
    TubeDETRVideoProcessor,
    build_tubedetr,
    ("vision_model", "text_model"),
)

__all__ = [
    "ARCHITECTURE",
    "TubeDETRConfig",
    "TubeDETRForVideoGrounding",
    "TubeDETRProcessor",
    "TubeDETRVideoProcessor",
    "assemble_tubedetr",
    "build_tubedetr",
]
