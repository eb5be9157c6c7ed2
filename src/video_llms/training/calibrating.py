"""Fit a `Calibration`: familiarity from the training clips and questions, and Platt scaling from held-out answers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_expit

from ..data import Segment, iterate_rows
from ..models.calibration import MIN_FAMILIARITY, Calibration, clip_vector, log_odds, word_hashes
from .clip_samples import ClipSample, frame_vectors, sample_clips
from .concept_fitting import ConceptNames
from .examples import VideoExamples

MAX_REFERENCES = 256
BLANK_LEVELS = (0, 128, 255)

# These were chosen on Kinetics training clips.
CLIP_WEIGHT = 0.3  # of a reference clip's own vector, beside that of its answers' names
LINE_DEVIATIONS = 1.5  # how far below the training clips' mean likeness a clip is only half familiar
SLOPE_DEVIATIONS = 0.33
MIN_DEVIATION = 1e-4

MAX_UNKNOWN_WORDS = 8
USUAL_SHARE = 0.05  # a question is wholly familiar if this share of new questions would have as many unknown words
PLATT_PENALTY = 0.25  # it keeps the fit near the plain probability when there are few held-out answers
MIN_SLOPE = 0.1


def fit_familiarity(
    model: Any, video_processor: Any, examples: VideoExamples, names: ConceptNames | None
) -> Calibration | None:
    """With no Platt scaling yet. None if no clip could be read."""
    clips = sample_clips(model, examples, MAX_REFERENCES)
    if not clips:
        return None
    vectors = torch.stack([clip_vector(clip.frame_vectors) for clip in clips])
    references = vectors
    if names is not None:
        # A name tells which likeness matters: the action, say, and not the kind of room.
        shown = names.shown_in(clips)
        references = shown / shown.sum(1, keepdim=True).clamp(min=1) @ names.vectors + CLIP_WEIGHT * vectors

    blanks = []
    for level in BLANK_LEVELS:
        frame = torch.full((1, 3, 64, 64), level, dtype=torch.uint8)
        blanks.append(clip_vector(frame_vectors(model, video_processor.process(frame, timestamps=[0]))))
    blank_vectors = torch.stack(blanks)

    question_words, unknown_word_familiarity = _fit_questions(examples)
    return Calibration(
        references=references,
        likeness_line=_likeness_line(clips, vectors @ references.T),
        blanks=blank_vectors,
        blank_distances=(blank_vectors[:, None] - vectors).norm(dim=-1).amin(1),
        question_words=question_words,
        unknown_word_familiarity=unknown_word_familiarity,
        platt=torch.tensor([1.0, 0.0]),
    )


def fit_platt(calibration: Calibration, scores: Sequence[float], is_right: Sequence[bool]) -> Calibration:
    """Platt scaling (Platt, 1999), from held-out answers that were scored with none."""
    inputs = np.array([log_odds(score) for score in scores])
    num_right = sum(is_right)
    num_wrong = len(is_right) - num_right
    # Platt's targets: eight right answers of eight are evidence for 90%, and not for certainty.
    targets = np.where(is_right, (num_right + 1) / (num_right + 2), 1 / (num_wrong + 2))

    def loss(parameters: np.ndarray) -> float:
        slope, intercept = parameters
        logits = slope * inputs + intercept
        cross_entropy = -(targets * log_expit(logits) + (1 - targets) * log_expit(-logits)).sum()
        return cross_entropy + PLATT_PENALTY * ((slope - 1) ** 2 + intercept**2)

    best = minimize(loss, [1.0, 0.0], bounds=[(MIN_SLOPE, None), (None, None)])
    return replace(calibration, platt=torch.tensor(best.x, dtype=torch.float32))


def _likeness_line(clips: Sequence[ClipSample], likeness: torch.Tensor) -> torch.Tensor:
    """Each training clip stands in for a new one, and is compared with the clips of other videos."""
    is_same_video = torch.tensor([[one.source == other.source for other in clips] for one in clips])
    if is_same_video.all():
        is_same_video = torch.eye(len(clips), dtype=torch.bool) & (len(clips) > 1)
    nearest = likeness.masked_fill(is_same_video, -torch.inf).amax(1)
    deviation = nearest.std(correction=0).clamp(min=MIN_DEVIATION)
    return torch.stack([nearest.mean() - LINE_DEVIATIONS * deviation, SLOPE_DEVIATIONS * deviation])


def _fit_questions(examples: VideoExamples) -> tuple[torch.Tensor, torch.Tensor]:
    """The known words, and the familiarity of each count of unknown ones.

    A word that only one clip's questions have would be unknown if that clip were new. So the training questions show
    how many unknown words to expect: none, where every clip was asked the same.
    """
    questions_by_clip = defaultdict(set)
    for row in iterate_rows(examples.table):
        for example in examples.reader.make_examples(row):
            questions_by_clip[Segment.of(row).key].add(example.question or examples.reader.processor.caption_prompt)

    clips_with_word: Counter[int] = Counter()
    for questions in questions_by_clip.values():
        clips_with_word.update(word_hashes(" ".join(questions)))

    unknown_counts = []
    for questions in questions_by_clip.values():
        for question in questions:
            unknown_counts.append(sum(clips_with_word[word] == 1 for word in word_hashes(question)))
    shares = (torch.tensor(unknown_counts)[:, None] >= torch.arange(MAX_UNKNOWN_WORDS + 1)).float().mean(0)
    familiarity = (shares / USUAL_SHARE).clamp(min=10 * MIN_FAMILIARITY, max=1)
    return torch.tensor(sorted(clips_with_word), dtype=torch.long), familiarity
