"""A stage of training, as data."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from transformers import TrainingArguments


@dataclass(frozen=True)
class Stage:
    """
    Attributes:
        name: Names the stage's folder of checkpoints.
        trainable: The submodules that learn. By default, all of them.
        arguments: The stage's optimiser and schedule, as fields of `TrainingArguments`.
        objective: Which of the model's losses to minimise, if not its default.
    """

    name: str
    trainable: tuple[str, ...] | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    objective: str | None = None

    def with_arguments(self, **arguments: Any) -> "Stage":
        return dataclasses.replace(self, arguments=self.arguments | arguments)

    def training_arguments(self, base: TrainingArguments) -> TrainingArguments:
        """`base`, with this stage's value for each field that `base` leaves at its default."""
        defaults = {field.name: field.default for field in dataclasses.fields(base)}
        own = {name: value for name, value in self.arguments.items() if getattr(base, name) == defaults[name]}
        return dataclasses.replace(base, **own, output_dir=str(Path(base.output_dir) / self.name))
