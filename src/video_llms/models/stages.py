"""A stage of training, as data."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

lazy from transformers import TrainingArguments

from ..data.examples import ExampleMaker, labelled_examples

ADAMW = {"learning_rate": 1e-4, "weight_decay": 0.05, "warmup_steps": 0.05}


def batches_of(videos: int) -> dict[str, int]:
    return {"per_device_train_batch_size": videos, "per_device_eval_batch_size": videos}


# One video at a time needs no padding, which a CPU pays for in full.
ONE_AT_A_TIME = batches_of(1) | {"gradient_accumulation_steps": 4}


@dataclass(frozen=True)
class Stage:
    """
    Attributes:
        name: Names the stage's folder of checkpoints.
        trainable: The submodules that learn. By default, all of them.
        arguments: The stage's optimiser and schedule, as fields of `TrainingArguments`.
        objective: Which of the model's losses to minimise, if not its default.
        examples: What a row teaches. By default, its answers, captions or label.
        frozen: Submodules that do not learn, even inside those that do.
        ema_decay: If set, a moving average of the weights is what the stage evaluates and ends with.
        part: For a model that is made of whole models, the one that this stage trains.
        learning_rate_factors: Submodules that learn at another rate, each with a factor on the stage's own.
        min_steps: A table too small to give this many steps gets more epochs, unless you set the epochs yourself.
    """

    name: str
    trainable: tuple[str, ...] | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    objective: str | None = None
    examples: ExampleMaker = labelled_examples
    frozen: tuple[str, ...] = ()
    ema_decay: float | None = None
    part: str | None = None
    learning_rate_factors: Mapping[str, float] = field(default_factory=dict)
    min_steps: int = 0

    def on(self, examples: ExampleMaker) -> Stage:
        return dataclasses.replace(self, examples=examples)

    def with_arguments(self, **arguments: Any) -> Stage:
        min_steps = 0 if "num_train_epochs" in arguments else self.min_steps
        return dataclasses.replace(self, arguments=self.arguments | arguments, min_steps=min_steps)

    def at_least(self, steps: int) -> Stage:
        return dataclasses.replace(self, min_steps=steps)

    def training_arguments(self, base: TrainingArguments, videos_in_epoch: int = 0) -> TrainingArguments:
        """`base`, with this stage's value for each field that the user did not set in `base`."""
        arguments = {name: value for name, value in self.arguments.items() if not _was_set(base, name)}
        args = dataclasses.replace(base, **arguments, output_dir=str(Path(base.output_dir) / self.name))
        if videos_in_epoch and not _was_set(base, "num_train_epochs"):
            steps_in_epoch = math.ceil(videos_in_epoch / videos_in_step(args))
            args.num_train_epochs = max(args.num_train_epochs, math.ceil(self.min_steps / steps_in_epoch))
        return args


def videos_in_step(args: TrainingArguments) -> int:
    return args.per_device_train_batch_size * args.gradient_accumulation_steps * args.world_size


def _was_set(args: TrainingArguments, name: str) -> bool:
    """`TrainingArguments` keeps no record of this. But an unset field holds the very object that is its default, and
    a `5e-5` that the user wrote is another. Equal small integers are one object, so those cannot be told apart.
    """
    defaults = {field.name: field.default for field in dataclasses.fields(args)}
    value = getattr(args, name)
    if value != defaults[name]:
        return True
    # Pickling makes a new object of every float, set or not.
    was_pickled = all(getattr(args, key) is not default for key, default in defaults.items() if type(default) is float)
    return isinstance(value, int | float) and value is not defaults[name] and not was_pickled
