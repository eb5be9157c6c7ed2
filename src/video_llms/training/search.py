"""Bayesian optimisation of each stage's learning rate and weight decay, as in ResNetVLLM."""

import copy
import math
from functools import partial
from pathlib import Path
from typing import Any

from ..extras import require
from ..models.stages import Stage
from .stage_trainer import DivergedError
from .trainer import VideoTrainer

RATE_RANGE = 10  # the learning rate is sought from a tenth of the stage's own to ten times it
WEIGHT_DECAYS = (1e-5, 0.3)
RANDOM_TRIALS = 4  # before the sampler's model of the loss takes over


def search_stages(trainer: VideoTrainer, trials: int) -> dict[str, dict[str, float]]:
    """The settings with the lowest validation loss, for each stage in turn, starting from the best of the one before.

    The first trial is the stage's own settings. Trials are kept in the trainer's `output_dir`, so a stopped search goes
    on, and a finished one can be given more trials.

    Returns:
        For each stage's name, the arguments of `Stage.with_arguments`.
    """
    optuna = require("optuna", "tune")
    if trainer.eval_dataset is None or trainer.args.world_size > 1:
        raise ValueError("A search needs validation data, and runs in one process.")
    trainer.check_data()
    Path(trainer.args.output_dir).mkdir(parents=True, exist_ok=True)
    journal = optuna.storages.journal.JournalFileBackend(str(Path(trainer.args.output_dir, "trials.jsonl")))
    storage = optuna.storages.JournalStorage(journal)

    best: dict[str, dict[str, float]] = {}
    for stage in trainer.stages:
        start, own = copy.deepcopy(trainer.model.state_dict()), stage.training_arguments(trainer.args)
        # Trials count only for the start that they were run from, which the earlier stages' settings decide.
        study = optuna.create_study(study_name=f"{stage.name} after {best}", storage=storage, load_if_exists=True)
        done = len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE]))
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=own.seed + len(study.trials))
        if not done:
            study.enqueue_trial(
                {"learning_rate": own.learning_rate, "weight_decay": max(own.weight_decay, WEIGHT_DECAYS[0])}
            )
        study.optimize(partial(_trial, trainer, stage, start, own.learning_rate), max(trials - done, 0))
        if math.isinf(study.best_value):
            raise DivergedError(f"Every trial of stage {stage.name!r} diverged. Run more, or check the data.")
        best[stage.name] = study.best_params
        if stage is not trainer.stages[-1]:
            _run(trainer, stage.with_arguments(**study.best_params), start)
    return best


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


def _run(trainer: VideoTrainer, stage: Stage, start: dict[str, Any]) -> VideoTrainer:
    trainer.model.load_state_dict(start)
    return trainer.run_stage(stage)[0]
