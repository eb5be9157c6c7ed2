"""Checkpoints of which a whole one is always left, whenever a run is killed."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from safetensors import SafetensorError
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

UNFINISHED = "unfinished"
MAX_STEPS_BETWEEN_SAVES = 500  # where `save_steps` is a share of the stage


class SafeCheckpoints(TrainerCallback):
    """A checkpoint is marked as unfinished until every process has written its part. Only then are older ones removed.

    Trainer itself would remove them sooner, and would resume from half a checkpoint.
    """

    def __init__(self, args: TrainingArguments, accelerator: Accelerator) -> None:
        self.args, self.accelerator = args, accelerator
        self.limit, args.save_total_limit = args.save_total_limit, None
        self.saving: Path | None = None

    def begin(self, folder: str) -> None:
        self.saving = Path(folder)
        if self.args.should_save:
            shutil.rmtree(folder, ignore_errors=True)  # what a killed run left of it
            self.saving.mkdir(parents=True)
            (self.saving / UNFINISHED).touch()
        self.accelerator.wait_for_everyone()

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if args.save_strategy == "steps" and args.save_steps < 1 and state.global_step % MAX_STEPS_BETWEEN_SAVES == 0:
            control.should_save = True

    def on_save(self, args: TrainingArguments, state: TrainerState, *_: Any, **__: Any) -> None:
        self.accelerator.wait_for_everyone()
        if self.saving and args.should_save:
            flush_to_disk(self.saving)
            (self.saving / UNFINISHED).unlink()
            for folder in _whole_checkpoints(self.saving.parent)[: -self.limit] if self.limit else []:
                if str(folder) != state.best_model_checkpoint:
                    (folder / "trainer_state.json").unlink()  # first, so that half a folder is never taken for whole
                    shutil.rmtree(folder)
        self.saving = None

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, SafetensorError) as error:
            if not self.saving:
                raise
            shutil.rmtree(self.saving, ignore_errors=True)
            raise OSError(
                f"{self.saving}: could not be written; is the disk full? The checkpoint before it, if there is one, is "
                f"whole. The cause: {error}"
            ) from None


def last_checkpoint(stage_folder: str | Path) -> str | None:
    return next(map(str, reversed(_whole_checkpoints(Path(stage_folder)))), None)


def set_aside(stage_folder: Path) -> None:
    """Keep an earlier run's checkpoints, where no later resume can take them for this run's."""
    if any(stage_folder.glob("checkpoint-*")):
        names = (stage_folder.with_name(f"{stage_folder.name}.earlier-{number}") for number in count(1))
        stage_folder.rename(next(name for name in names if not name.exists()))


def flush_to_disk(folder: Path) -> None:
    """Before anything older is deleted, or a power cut could take both."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def _whole_checkpoints(stage_folder: Path) -> list[Path]:
    steps = {}
    for state in stage_folder.glob("checkpoint-*/trainer_state.json"):
        if not state.with_name(UNFINISHED).exists():
            steps[state.parent] = json.loads(state.read_text(encoding="utf-8"))["global_step"]
    return sorted(steps, key=steps.__getitem__)
