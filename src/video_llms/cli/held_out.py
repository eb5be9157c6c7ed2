"""How `train` ends: the model's score on held-out clips, beside the baselines'."""

import argparse
import json
import sys
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

lazy from transformers import pipeline

lazy from ..data import is_stream
lazy from ..evaluation import predict_model, score_predictions
lazy from ..evaluation.held_out import Comparison, TrainingAnswers, compare, compare_with_default
lazy from ..evaluation.training_picture import write_training_picture
lazy from ..feedback import VideoWarning
lazy from ..files import read_json_object, write_json
lazy from ..models.lora import base_of, in_one_precision
lazy from ..tasks import QA
lazy from ..training.conversations import first_turns

SCORES_NAME = "held_out.json"
PICTURE_NAME = "held_out.png"
# The default model takes up to twenty seconds a clip on two cores.
CPU_BASELINE_CLIPS = 8
ACCELERATOR_BASELINE_CLIPS = 100


def score_validation(trainer: Any) -> list[dict[str, Any]]:
    """Predict the validation rows, for the log, the model card and the calibration of the model's scores."""
    model = base_of(trainer.model)
    can_predict = getattr(model, "gives_answers", True) or model.can_track
    if trainer.eval_dataset is None or not can_predict:
        return []
    model.to(trainer.args.device)  # under FSDP it is still in main memory
    table = first_turns(trainer.eval_dataset)
    with in_one_precision(model):
        predictions = predict_model(
            model, trainer.processing_class, table, trainer.args.device, labels=trainer.record.labels
        )
    scores = score_predictions(predictions)
    trainer.record.scores |= {name: value for name, value in scores.items() if isinstance(value, float)}
    trainer.calibrate(predictions)
    print(json.dumps(scores))
    return predictions


def report_held_out(args: argparse.Namespace, trainer: Any, folder: Path) -> None:
    """`score_validation`, and then the comparison and its picture, in the folder that the model is saved to."""
    predictions = score_validation(trainer)
    if not predictions or is_stream(trainer.train_dataset):
        return
    table = first_turns(trainer.eval_dataset)
    answers = TrainingAnswers(first_turns(trainer.train_dataset))
    comparison = compare(predictions, answers)
    if comparison is None:
        return

    comparisons = [comparison]
    if default := _default_pipeline(args, trainer):
        max_clips = CPU_BASELINE_CLIPS if default.device.type == "cpu" else ACCELERATOR_BASELINE_CLIPS
        print(f"Asking the default model about {min(max_clips, comparison.clips)} held-out clips, to compare.")
        if with_default := compare_with_default(default, table, predictions, answers, max_clips):
            comparisons = [with_default] if with_default.clips == comparison.clips else [comparison, with_default]

    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / SCORES_NAME, {"comparisons": list(map(asdict, comparisons))})
    write_training_picture(folder / PICTURE_NAME, trainer.state.log_history, comparisons[-1], table, predictions)


def print_held_out(folder: Path) -> None:
    """From the saved file, because a resumed run may have had nothing left to train."""
    if not (folder / SCORES_NAME).is_file():
        return
    for fields in read_json_object(folder / SCORES_NAME)["comparisons"]:
        comparison = Comparison(**fields)
        print(f"\n{comparison.metric_name} on {comparison.clips} held-out clips:", file=sys.stderr)
        for name, score in comparison.scores.items():
            print(f"  {name:<30}{100 * score:6.1f}", file=sys.stderr)
    print(f"\nThe curves and the worst mistakes are in {folder / PICTURE_NAME}.", file=sys.stderr)


def _default_pipeline(args: argparse.Namespace, trainer: Any) -> Any:
    """None for a `tiny` model, which needs no download, and for a Hub model, which has no preset."""
    preset = getattr(trainer.model.config, "preset", None)
    if args.no_baseline or preset in (None, "tiny") or base_of(trainer.model).can_track:
        return None
    try:
        return pipeline(QA, device=trainer.args.device)
    except OSError as error:  # the trained model must be saved all the same
        warnings.warn(f"the default model is left out of the comparison: {error}", VideoWarning, stacklevel=1)
        return None
