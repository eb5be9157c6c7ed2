"""Run a model over a table into a predictions file, and score that file."""

from .predictions import PredictionsFile
from .runner import predict_rows, predict_to_file
from .scoring import score_model, score_predictions

__all__ = ["PredictionsFile", "predict_rows", "predict_to_file", "score_model", "score_predictions"]
