"""GroundedQA: The Solution for the ICCV 2023 Perception Test Challenge 2023, Task 6: Grounded videoQA."""

from ..architecture import Architecture
from .assembly import assemble_grounded_qa, build_grounded_qa
from .configuration_grounded_qa import GroundedQAConfig
from .modeling_grounded_qa import GroundedQAForConditionalGeneration
from .processing_grounded_qa import GroundedQAProcessor

Architecture(
    GroundedQAConfig,
    GroundedQAForConditionalGeneration,
    GroundedQAProcessor,
    None,
    build_grounded_qa,
    parts=("answerer", "grounder"),
).register("grounded-qa")

__all__ = [
    "GroundedQAConfig",
    "GroundedQAForConditionalGeneration",
    "GroundedQAProcessor",
    "assemble_grounded_qa",
    "build_grounded_qa",
]
