"""The trainers that users name. An architecture with none here is trained by `VideoTrainer` itself."""

from dataclasses import replace
from typing import Any

from ..models.base import VideoPreTrainedModel
from ..models.lora import base_of
from ..models.mvgpt.heads import MVGPTHead
from ..models.stages import Stage
from .collators import HeadCollator, TubeCollator, VideoCollator
from .trainer import VideoTrainer, trainer_class_for

EMA_DECAY = 0.999


class ResNetVLLMTrainer(VideoTrainer, model_type="resnet_vllm"):
    """A `VideoTrainer` with the schedules `tiny`, `small` and `paper`. `small` keeps its pretrained ResNet frozen."""


class IterCoTokTrainer(VideoTrainer, model_type="itercotok"):
    """A `VideoTrainer` with the schedules `tiny`, `small` and `paper`, and `pretrain-tiny` and so on.

    Pretraining takes rows with a `transcript`, as from `load_utterances`. `small` keeps its image models frozen.
    """


class MVGPTTrainer(VideoTrainer, model_type="mvgpt"):
    """A `VideoTrainer` with the schedules `tiny`, `small` and `paper`, and `pretrain-tiny` and so on.

    Pretraining takes the rows of `load_utterances`. `qa`, `classification` and `retrieval` train those heads.
    """

    @classmethod
    def default_schedule(cls, model: Any) -> str:
        return getattr(model, "head_task", None) or super().default_schedule(model)

    @classmethod
    def collator_for(cls, model: Any, processor: Any) -> VideoCollator:
        model = base_of(model)
        return HeadCollator(processor, model) if isinstance(model, MVGPTHead) else VideoCollator(processor)


class ValorTrainer(VideoTrainer, model_type="valor"):
    """A `VideoTrainer` with the schedules `tiny`, `small` and `paper`. `small` keeps its two encoders frozen."""


class TubeDETRTrainer(VideoTrainer, model_type="tubedetr"):
    """A `VideoTrainer` for rows with a `question` and `tracks`, with the schedules `tiny`, `small` and `paper`."""

    @classmethod
    def collator_for(cls, model: Any, processor: Any) -> VideoCollator:
        return TubeCollator(processor)


class GroundedQATrainer(VideoTrainer, model_type="grounded_qa"):
    """Runs each part's own schedule, `tiny`, `small` or `paper`, with an average of the weights.

    The answerer learns the answers, and the grounder learns to track the true ones. Rows have a `question`, an `answer`
    and `tracks`. A part that is not one of our architectures is left as it is.
    """

    @classmethod
    def schedule(cls, name: str, model: Any) -> list[Stage]:
        stages = []
        for part in ("answerer", "grounder"):
            submodel = base_of(model).get_submodule(part)
            if isinstance(submodel, VideoPreTrainedModel):
                for stage in trainer_class_for(submodel).schedule(name, submodel):
                    stages.append(replace(stage, name=f"{part}-{stage.name}", part=part, ema_decay=EMA_DECAY))
        return stages
