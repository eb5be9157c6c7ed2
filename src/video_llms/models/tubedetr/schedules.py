"""TubeDETR's schedules."""

from dataclasses import replace

from ...data.tracks import grounding_examples
from ..stages import ADAMW, ONE_AT_A_TIME, Stage, batches_of

GROUND = Stage("train", arguments=ADAMW | {"weight_decay": 1e-4, "max_grad_norm": 0.1}, examples=grounding_examples)

SCHEDULES = {
    "tiny": [GROUND.with_arguments(learning_rate=1e-3, num_train_epochs=8, **batches_of(4))],
    "small": [
        replace(GROUND, frozen=("backbone",)).with_arguments(learning_rate=3e-4, num_train_epochs=20, **ONE_AT_A_TIME)
    ],
    "paper": [GROUND.with_arguments(learning_rate=5e-5, num_train_epochs=20, **batches_of(1))],
}
