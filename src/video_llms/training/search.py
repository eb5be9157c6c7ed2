"""Bayesian optimisation of each stage's learning rate and weight decay, as in ResNetVLLM."""

import copy
import dataclasses
import math
from functools import partial
from pathlib import Path
from typing import Any

import xxhash

from ..data import is_stream
from ..data.digests import data_digest
from ..extras import require
from ..models.stages import Stage
from ..models.weights import weights_digest
from .checks import validation_tables
from .stage_trainer import DivergedError, StageTrainer
from .trainer import VideoTrainer

RATE_RANGE = 10  # the learning rate is sought from a tenth of the stage's own to ten times it
WEIGHT_DECAYS = (1e-5, 0.3)
RANDOM_TRIALS = 4  # before the sampler's model of the loss takes over
# The fields of `TrainingArguments` that cannot change a trial's loss start with one of these.
INCIDENTAL_ARGUMENTS = (
    *("output_dir", "run_name", "report_to", "disable_tqdm", "log", "save_", "hub_", "push_to_hub"),
    *("dataloader_num_workers", "activation_checkpointing"),
)


def search_stages(trainer: VideoTrainer, trials: int) -> dict[str, dict[str, float]]:
    """The settings with the lowest validation loss, for each stage in turn, starting from the best of the one before.

    The first trial is the stage's own settings. Trials are kept in the trainer's `output_dir`, so a stopped search goes
    on, and a finished one can be given more trials. They count only for the data, the starting weights and the
    settings that they were run with. The model ends with the weights that it began with.

    Returns:
        For each stage's name, the arguments of `Stage.with_arguments`.
    """
    optuna = require("optuna", "tune")
    if trainer.eval_dataset is None or trainer.args.world_size > 1:
        raise ValueError("A search needs validation data, and runs in one process.")
    trainer.check_data()
    journal = optuna.storages.journal.JournalFileBackend(str(_journal_path(Path(trainer.args.output_dir))))
    storage = optuna.storages.JournalStorage(journal)
    inputs = _digest_inputs(trainer)

    # A trial's checkpoints would take the place of a real run's in the same folder, and be resumed from.
    trainer = copy.copy(trainer)
    trainer.args = dataclasses.replace(trainer.args, save_strategy="no", load_best_model_at_end=False)

    first_weights = copy.deepcopy(trainer.model.state_dict())
    try:
        return _search(trainer, trials, storage, inputs)
    finally:
        trainer.model.load_state_dict(first_weights)


def _search(trainer: VideoTrainer, trials: int, storage: Any, inputs: str) -> dict[str, dict[str, float]]:
    import optuna

    best: dict[str, dict[str, float]] = {}
    for stage in trainer.stages:
        start = copy.deepcopy(trainer.model.state_dict())
        arguments = stage.training_arguments(trainer.args)
        # Trials count only for the start that they were run from, which the earlier stages' settings decide.
        name = f"{stage.name} after {best} on {inputs}"
        study = optuna.create_study(study_name=name, storage=storage, load_if_exists=True)
        done = len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE]))
        seed = arguments.seed + len(study.trials)  # or a resumed search would repeat its first draws
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        if not done:
            weight_decay = max(arguments.weight_decay, WEIGHT_DECAYS[0])
            study.enqueue_trial({"learning_rate": arguments.learning_rate, "weight_decay": weight_decay})
        study.optimize(partial(_trial, trainer, stage, start, arguments.learning_rate), max(trials - done, 0))
        if math.isinf(study.best_value):
            raise DivergedError(f"Every trial of stage {stage.name!r} diverged. Run more, or check the data.")
        best[stage.name] = study.best_params
        if stage is not trainer.stages[-1]:
            _run(trainer, stage.with_arguments(**study.best_params), start)
    return best


def _journal_path(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "trials.jsonl"
    if path.exists():
        with path.open("rb") as file:
            first_entry = file.readline()
        if first_entry and b'"op_code"' not in first_entry:
            raise ValueError(f"{path}: is not from a search, and would be written to. Move it, or use another folder.")
    return path


def _digest_inputs(trainer: VideoTrainer) -> str:
    """All that decides the trials' losses, besides the settings that are searched for."""
    inputs: list[Any] = []
    for table in validation_tables(trainer.eval_dataset):
        inputs.append(data_digest(list(table) if is_stream(table) else table))
    if not is_stream(trainer.train_dataset):
        inputs.append(data_digest(trainer.train_dataset))
    inputs.append(weights_digest(trainer.model.state_dict().values()))
    inputs.append(trainer.record.num_frames)
    for stage in trainer.stages:
        arguments = stage.training_arguments(trainer.args).to_dict()
        inputs.append({name: value for name, value in arguments.items() if not name.startswith(INCIDENTAL_ARGUMENTS)})
        inputs.append((stage.trainable, stage.frozen, stage.objective, stage.ema_decay, stage.part))
        inputs += stage.learning_rate_factors.items()
    return xxhash.xxh3_64_hexdigest(ascii(inputs).encode())


def _trial(trainer: VideoTrainer, stage: Stage, start: dict[str, Any], rate: float, trial: Any) -> float:
    settings = {
        "learning_rate": trial.suggest_float("learning_rate", rate / RATE_RANGE, rate * RATE_RANGE, log=True),
        "weight_decay": trial.suggest_float("weight_decay", *WEIGHT_DECAYS, log=True),
    }
    try:
        loss = _run(trainer, stage.with_arguments(**settings), start).evaluate()["eval_loss"]
    except DivergedError:
        return math.inf
    return loss if math.isfinite(loss) else math.inf


def _run(trainer: VideoTrainer, stage: Stage, start: dict[str, Any]) -> StageTrainer:
    trainer.model.load_state_dict(start)
    return trainer.run_stage(stage)[0]
