"""TubeDETR's schedules, and its batches of target boxes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch.nn.utils.rnn import pad_sequence

from ..data.tracks import grounding_examples
from .examples import VideoCollator
from .stages import ADAMW, ONE_AT_A_TIME, Stage, batches_of
from .trainer import VideoTrainer

GROUND = Stage("train", arguments=ADAMW | {"weight_decay": 1e-4, "max_grad_norm": 0.1}, examples=grounding_examples)


class TubeCollator(VideoCollator):
    def __call__(self, items: Sequence[dict[str, Any]]) -> dict[str, Any]:
        labels = [self.processor.target_boxes(example, item["video"]) for item in items for example in item["examples"]]
        return {**super().__call__(items), "labels": pad_sequence(labels, batch_first=True)}


class TubeDETRTrainer(VideoTrainer, model_type="tubedetr"):
    """A `VideoTrainer` for rows with a `question` and `tracks`, with the schedules `tiny`, `small` and `paper`."""

    schedules = {
        "tiny": [GROUND.with_arguments(learning_rate=1e-3, num_train_epochs=8, **batches_of(4))],
        "small": [
            replace(GROUND, frozen=("backbone",)).with_arguments(
                learning_rate=3e-4, num_train_epochs=20, **ONE_AT_A_TIME
            )
        ],
        "paper": [GROUND.with_arguments(learning_rate=5e-5, num_train_epochs=20, **batches_of(1))],
    }

    @classmethod
    def collator_for(cls, model: Any, processor: Any) -> VideoCollator:
        return TubeCollator(processor)
