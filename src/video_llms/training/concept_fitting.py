"""Turn the training answers into a model's `Concepts`, before the first step."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..search import DualEncoder
from ..text import encode_in_template
from .clip_samples import ClipSample, sample_clips
from .examples import VideoExamples

MAX_CLIPS = 4096
MAX_NAME_WORDS = 4  # a longer answer, such as a caption, gives a concept for each of its words
NAME_PROMPT = "a photo of {}."


@dataclass(frozen=True)
class ConceptNames:
    """
    Attributes:
        vectors: `(names, width)`, unit vectors from SigLIP's text encoder.
    """

    names: list[str]
    vectors: torch.Tensor

    def shown_in(self, clips: Sequence[ClipSample]) -> torch.Tensor:
        """`(clips, names)`, 1 where a name is among a clip's answers."""
        rows = []
        for clip in clips:
            own = _names_in(clip)
            rows.append([name in own for name in self.names])
        return torch.tensor(rows, dtype=torch.float32)


def fit_concepts(model: Any, tokenizer: Any, examples: VideoExamples) -> ConceptNames | None:
    """Takes the answers that the most clips have. None if no clip could be read, or no answer has a word."""
    clips = sample_clips(model, examples, MAX_CLIPS)
    counts = Counter(name for clip in clips for name in _names_in(clip))
    # An answer follows a space, which is part of its first token in many vocabularies.
    tokens = {
        name: encode_in_template(tokenizer, " ", name) for name, _ in counts.most_common(model.config.num_concepts)
    }
    names = [name for name in tokens if tokens[name]]
    if not names:
        return None

    encoder = DualEncoder(model.config.concept_model)
    concept_names = ConceptNames(names, encoder.encode_texts([NAME_PROMPT.format(name) for name in names]))
    model.concepts.fit(
        [clip.frame_vectors for clip in clips],
        concept_names.shown_in(clips),
        concept_names.vectors,
        [tokens[name] for name in names],
    )
    return concept_names


def _names_in(clip: ClipSample) -> dict[str, None]:
    """In the order of the table, so that every run breaks ties alike."""
    names = []
    for example in clip.examples:
        words = example.answer.split()
        is_short_answer = example.question is not None and len(words) <= MAX_NAME_WORDS
        names += [" ".join(words)] if is_short_answer else [word.strip(".,;:!?") for word in words]
    return dict.fromkeys(filter(None, names))
