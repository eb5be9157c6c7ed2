"""Run a model over a table into a predictions file, score that file, and compare it with others."""

from .comparison import compare_runs
from .predictions import PredictionsFile
from .report import write_report
from .runner import predict_rows, predict_to_file
from .scoring import predict_model, score_each_row, score_model, score_predictions

__all__ = [
    "PredictionsFile",
    "compare_runs",
    "predict_model",
    "predict_rows",
    "predict_to_file",
    "score_each_row",
    "score_model",
    "score_predictions",
    "write_report",
]
