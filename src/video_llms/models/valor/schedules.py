"""VALOR's schedules for question answering."""

from ..stages import ADAMW, Stage, batches_of

TRAIN = Stage("train", arguments=ADAMW)
PAPER = {"learning_rate": 2e-5, "adam_beta2": 0.98, "weight_decay": 0.01, "warmup_steps": 0.1, "max_grad_norm": 5.0}

SCHEDULES = {
    "tiny": [TRAIN.with_arguments(learning_rate=1e-3, num_train_epochs=10)],
    "small": [Stage("train", arguments=ADAMW | batches_of(4) | {"num_train_epochs": 2}, frozen=("encoders",))],
    "paper": [TRAIN.with_arguments(**PAPER, num_train_epochs=20)],
}
