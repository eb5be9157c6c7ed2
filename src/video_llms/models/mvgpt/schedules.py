"""MV-GPT's schedules: pretrain on speech in both directions, then fine-tune with the visual encoder frozen at first."""

from dataclasses import replace

from ...data.examples import bidirectional_generation
from ..stages import ADAMW, ONE_AT_A_TIME, Stage, batches_of

SPATIAL = ("visual_encoder.spatial",)

PRETRAIN = Stage("pretrain", arguments=ADAMW, objective="pretraining", examples=bidirectional_generation)
FROZEN = Stage("frozen", arguments=ADAMW, frozen=("visual_encoder",))
END_TO_END = Stage("end-to-end", arguments=ADAMW)
HEAD = Stage("head", arguments=ADAMW | {"learning_rate": 3e-4}, frozen=SPATIAL)
ALIGN = Stage("align", ("visual_encoder.temporal", "fusion", "fusion_norm", "projector"), ADAMW, "alignment")
ALIGN = ALIGN.with_arguments(learning_rate=5e-4, num_train_epochs=8, **batches_of(32))

SCHEDULES = {
    "tiny": [
        FROZEN.with_arguments(learning_rate=1e-3, num_train_epochs=10),
        END_TO_END.with_arguments(learning_rate=5e-4, num_train_epochs=20),
    ],
    "small": [
        ALIGN,
        replace(FROZEN, frozen=SPATIAL).with_arguments(num_train_epochs=2, **ONE_AT_A_TIME).at_least(steps=60),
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
    "qa": [HEAD.with_arguments(learning_rate=4e-4, num_train_epochs=4, **batches_of(2)).at_least(steps=100)],
    "classification": [HEAD.with_arguments(num_train_epochs=15, **batches_of(16)).at_least(steps=100)],
    "retrieval": [HEAD.with_arguments(num_train_epochs=2, **batches_of(16)).at_least(steps=50)],
}
