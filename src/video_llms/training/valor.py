"""VALOR's schedules for question answering."""

from .stages import ADAMW, Stage, batches_of
from .trainer import VideoTrainer

TRAIN = Stage("train", arguments=ADAMW)
PAPER = {"learning_rate": 2e-5, "adam_beta2": 0.98, "weight_decay": 0.01, "warmup_steps": 0.1, "max_grad_norm": 5.0}


class ValorTrainer(VideoTrainer, model_type="valor"):
    """A `VideoTrainer` with the schedules `tiny`, `small` and `paper`. `small` keeps its two encoders frozen."""

    schedules = {
        "tiny": [TRAIN.with_arguments(learning_rate=1e-3, num_train_epochs=10)],
        "small": [Stage("train", arguments=ADAMW | batches_of(4) | {"num_train_epochs": 2}, frozen=("encoders",))],
        "paper": [TRAIN.with_arguments(**PAPER, num_train_epochs=20)],
    }
