"""GroundedQA's two stages: the answerer learns the answers, and the grounder learns to track the true ones."""

from dataclasses import replace
from typing import Any

from ..models.lora import base_of
from .stages import Stage
from .trainer import TRAINERS, VideoTrainer

EMA_DECAY = 0.999


class GroundedQATrainer(VideoTrainer, model_type="grounded_qa"):
    """Runs each part's own schedule, `tiny`, `small` or `paper`, with an average of the weights.

    Rows have a `question`, an `answer` and `tracks`. A part that has no trainer of ours is left as it is.
    """

    @classmethod
    def schedule(cls, name: str, model: Any) -> list[Stage]:
        parts = {part: base_of(model).get_submodule(part) for part in ("answerer", "grounder")}
        return [
            replace(stage, name=f"{part}-{stage.name}", part=part, ema_decay=EMA_DECAY)
            for part, submodel in parts.items()
            if submodel.config.model_type in TRAINERS
            for stage in TRAINERS[submodel.config.model_type].schedule(name, submodel)
        ]
