"""What turns a trained model's probabilities into scores that track how often it is right.

A model that is trained on a few answers gives one of them, with a probability near 1, for any clip and any question.
So a score also depends on how familiar the clip and the question are. `training/calibrating.py` fits all of this.
"""

import math
import os
import re
import unicodedata
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch
import xxhash
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from scipy.special import expit, logit
from torch.nn import functional as F
from transformers.utils import cached_file

from .card import TrainingRecord

CALIBRATION_NAME = "calibration.safetensors"
PROBABILITY_MARGIN = 1e-4  # beyond this, differences in a probability say nothing
MIN_FAMILIARITY = 1e-3  # so that the answers to a strange clip keep their order
# Rewording a question changes these, and not what it asks.
FILLER_WORDS = frozenset(
    "a an the this that these those is are was were s do does did in of on here there please tell me you "
    "video clip".split()
)


@dataclass(frozen=True, eq=False)
class Calibration:
    """
    Attributes:
        references: `(clips, width)`. A clip's likeness is its largest product with one of these training clips.
        likeness_line: The likeness at which a clip's familiarity is one half, and the width of the slope around it.
        blanks: `(3, width)`, the vectors of a black, a grey and a white clip.
        blank_distances: From each of those to the nearest training clip.
        question_words: The hashes of the words in the training questions.
        unknown_word_familiarity: The familiarity of a question with no unknown word, with one, with two and so on.
        platt: The slope and the intercept of Platt scaling, fitted on held-out clips.
    """

    references: torch.Tensor
    likeness_line: torch.Tensor
    blanks: torch.Tensor
    blank_distances: torch.Tensor
    question_words: torch.Tensor
    unknown_word_familiarity: torch.Tensor
    platt: torch.Tensor

    def clip_familiarity(self, frame_vectors: torch.Tensor) -> float:
        """From 0 to 1, for one clip's `(frames, width)`."""
        vector = clip_vector(frame_vectors)
        line, width = self.likeness_line
        likeness = (self.references @ vector).max()
        # Dark training clips are close to black frames, so those get a test of their own.
        from_blank = ((self.blanks - vector).norm(dim=1) + 1e-6) / (self.blank_distances + 1e-6)
        return float(torch.sigmoid((likeness - line) / width) * from_blank.min().clamp(max=1) ** 2)

    def question_familiarity(self, question: str) -> float:
        words = torch.tensor(sorted(word_hashes(question)), dtype=torch.long)
        unknown = int(torch.isin(words, self.question_words, invert=True).sum())
        return float(self.unknown_word_familiarity[min(unknown, len(self.unknown_word_familiarity) - 1)])

    def score(self, probability: float, familiarity: float) -> float:
        """The chance that an answer is right, from the model's own probability for it."""
        familiarity = max(familiarity, MIN_FAMILIARITY)
        slope, intercept = self.platt.tolist()
        scaled = expit(slope * log_odds(probability * familiarity) + intercept)
        # Held-out clips are familiar, so their fit says nothing for a clip that is not.
        return float(min(scaled, familiarity * probability**0.01))


def log_odds(probability: float) -> float:
    return float(logit(min(max(probability, math.ulp(0)), 1 - PROBABILITY_MARGIN)))


def clip_vector(frame_vectors: torch.Tensor) -> torch.Tensor:
    return F.normalize(F.normalize(frame_vectors.float().cpu(), dim=-1).mean(0), dim=-1)


def word_hashes(question: str) -> set[int]:
    """Hashes, so that a shared checkpoint does not list the words."""
    words = set(re.findall(r"\w+", unicodedata.normalize("NFKC", question).casefold()))
    return {xxhash.xxh32_intdigest(word.encode()) for word in words - FILLER_WORDS}


def save_calibration(model: Any, folder: str | os.PathLike) -> None:
    calibration = calibration_of(model)
    if calibration is not None:
        tensors = {field.name: getattr(calibration, field.name).contiguous() for field in fields(calibration)}
        save_file(tensors, Path(folder, CALIBRATION_NAME))


def load_calibration(model: Any, name: str | os.PathLike, **hub_options: Any) -> None:
    """Give the model the calibration that its training record says was saved in `name`, or else none."""
    calibration = None
    if TrainingRecord.of(model).is_calibrated:
        path = cached_file(name, CALIBRATION_NAME, **hub_options)
        try:
            calibration = Calibration(**load_file(path))
        except (SafetensorError, TypeError) as error:
            raise OSError(f"{path}: is damaged ({error}).") from None
    answerer_of(model).calibration = calibration


def calibration_of(model: Any) -> Calibration | None:
    return getattr(answerer_of(model), "calibration", None)


def answerer_of(model: Any) -> Any:
    """A GroundedQA holds the model that answers as one of its parts."""
    return getattr(model, "answerer", model)
