"""TubeDETR's schedules."""

from dataclasses import replace

from ...data.tracks import grounding_examples
from ..stages import ADAMW, Stage, batches_of

GROUND = Stage("train", arguments=ADAMW | {"weight_decay": 1e-4, "max_grad_norm": 0.1}, examples=grounding_examples)

# DETR's encoder and the text model already know more than a few clips can teach, so they learn slowly.
PRETRAINED_RATES = dict.fromkeys(("text_encoder", "input_projection", "encoder_layers"), 0.2)
FROM_DETR = replace(GROUND, frozen=("backbone",), learning_rate_factors=PRETRAINED_RATES)

SCHEDULES = {
    "tiny": [GROUND.with_arguments(learning_rate=1e-3, num_train_epochs=8, **batches_of(4))],
    "small": [
        FROM_DETR.with_arguments(learning_rate=5e-5, num_train_epochs=4, gradient_accumulation_steps=2, **batches_of(1))
    ],
    "paper": [
        replace(GROUND, learning_rate_factors={"backbone": 0.2}).with_arguments(
            learning_rate=5e-5, num_train_epochs=20, **batches_of(1)
        )
    ],
}
