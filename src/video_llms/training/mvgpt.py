"""MV-GPT's schedules: pretrain on speech in both directions, then fine-tune with the visual encoder frozen at first."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from ..data import Example
from ..data.examples import bidirectional_generation
from ..models.lora import base_of
from ..models.losses import IGNORED_LABEL
from ..models.mvgpt import MVGPTForRetrieval, MVGPTProcessor
from ..models.mvgpt.heads import MVGPTHead
from .examples import VideoCollator
from .stages import ADAMW, ONE_AT_A_TIME, Stage, batches_of
from .trainer import VideoTrainer

SPATIAL = ("visual_encoder.spatial",)

PRETRAIN = Stage("pretrain", arguments=ADAMW, objective="pretraining", examples=bidirectional_generation)
FROZEN = Stage("frozen", arguments=ADAMW, frozen=("visual_encoder",))
END_TO_END = Stage("end-to-end", arguments=ADAMW)
HEAD = Stage("head", arguments=ADAMW | {"learning_rate": 3e-4}, frozen=SPATIAL)
ALIGN = Stage("align", ("visual_encoder.temporal", "fusion", "fusion_norm", "projector"), ADAMW, "alignment")
ALIGN = ALIGN.with_arguments(learning_rate=5e-4, num_train_epochs=8, **batches_of(32))


class HeadCollator(VideoCollator):
    """An answer is a class's name, or for retrieval a query."""

    def __init__(self, processor: MVGPTProcessor, model: MVGPTHead) -> None:
        super().__init__(processor)
        self.is_retrieval = isinstance(model, MVGPTForRetrieval)
        self.classes = {label: index for index, label in model.config.id2label.items()}

    def encode_examples(self, examples: Sequence[Example]) -> dict[str, torch.Tensor]:
        inputs = self.processor.pad([self.processor.encode_question(it.question, it.transcript) for it in examples])
        answers = [example.answer for example in examples]
        if self.is_retrieval:
            return {**inputs, **self.processor.encode_queries(answers)}
        # An answer outside the classifier's set teaches nothing.
        return inputs | {"labels": torch.tensor([[self.classes.get(answer, IGNORED_LABEL)] for answer in answers])}


class MVGPTTrainer(VideoTrainer, model_type="mvgpt"):
    """A `VideoTrainer` with the schedules `tiny`, `small` and `paper`, and `pretrain-tiny` and so on.

    Pretraining takes the rows of `load_utterances`. `qa`, `classification` and `retrieval` train those heads.
    """

    schedules = {
        "tiny": [
            FROZEN.with_arguments(learning_rate=1e-3, num_train_epochs=10),
            END_TO_END.with_arguments(learning_rate=5e-4, num_train_epochs=20),
        ],
        "small": [
            ALIGN,
            replace(FROZEN, frozen=SPATIAL).with_arguments(num_train_epochs=2, **ONE_AT_A_TIME),
            END_TO_END.with_arguments(learning_rate=5e-6, num_train_epochs=0.15, **ONE_AT_A_TIME),
        ],
        "paper": [
            FROZEN.with_arguments(num_train_epochs=5),
            END_TO_END.with_arguments(learning_rate=1e-5, num_train_epochs=5),
        ],
        "pretrain-tiny": [PRETRAIN.with_arguments(learning_rate=1.5e-3, num_train_epochs=20, **batches_of(16))],
        "pretrain-small": [
            ALIGN.on(bidirectional_generation),
            replace(PRETRAIN, frozen=SPATIAL).with_arguments(num_train_epochs=2),
        ],
        "pretrain-paper": [PRETRAIN.with_arguments(num_train_epochs=10)],
        "qa": [HEAD.with_arguments(learning_rate=4e-4, num_train_epochs=4, **batches_of(2))],
        "classification": [HEAD.with_arguments(num_train_epochs=15, **batches_of(16))],
        "retrieval": [HEAD.with_arguments(num_train_epochs=2, **batches_of(16))],
    }

    @classmethod
    def collator_for(cls, model: Any, processor: MVGPTProcessor) -> VideoCollator:
        return (
            HeadCollator(processor, base_of(model))
            if isinstance(base_of(model), MVGPTHead)
            else VideoCollator(processor)
        )
