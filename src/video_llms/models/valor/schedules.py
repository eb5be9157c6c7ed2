"""VALOR's schedules for question answering."""

from dataclasses import replace

from ..stages import ADAMW, Stage, batches_of

TRAIN = Stage("train", arguments=ADAMW)
PAPER = {"learning_rate": 2e-5, "adam_beta2": 0.98, "weight_decay": 0.01, "warmup_steps": 0.1, "max_grad_norm": 5.0}

SCHEDULES = {
    "tiny": [TRAIN.with_arguments(learning_rate=1e-3, num_train_epochs=10)],
    "small": [
        replace(TRAIN, frozen=("encoders", "word_embeddings"))
        .with_arguments(learning_rate=5e-4, num_train_epochs=2, **batches_of(2))
        .at_least(steps=200)
    ],
    "paper": [TRAIN.with_arguments(**PAPER, num_train_epochs=20)],
}
