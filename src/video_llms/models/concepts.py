"""A zero-shot classifier over the training answers, whose result reaches the language model as word embeddings.

A new projector needs thousands of clips to learn which pictures go with which words. SigLIP already knows, so each
answer's name starts as a concept that frames can be compared with, and a few clips only have to correct it.
"""

from collections.abc import Sequence
from typing import Self

import torch
from torch import nn
from torch.nn import functional as F
from transformers import PreTrainedConfig
from transformers import initialization as init

from .parts import Part, joins_pictures_and_words

MAX_CONCEPTS = 768
MAX_NAME_TOKENS = 8

# These were chosen on training clips of Kinetics and MSR-VTT.
LOGIT_SCALE = 50.0
CLIPS_WEIGHT = 0.5  # of the mean of a concept's clips, beside its name
CLIPS_PRIOR = 4  # that mean is shrunk, as if this many average clips were among them


class Concepts(nn.Module):
    """It has no gradients: `fit` sets it before the first step, and until then it gives zeros.

    Attributes:
        centre: The mean of the training frames' unit vectors.
        keys: `(concepts, feature_size)`, what a frame of each concept looks like.
        prior: `(concepts,)`, how often each is an answer. It is 0 for an unused row.
        token_ids, token_weights: `(concepts, MAX_NAME_TOKENS)`, each name in the language model's vocabulary.
    """

    centre: torch.Tensor
    keys: torch.Tensor
    prior: torch.Tensor
    token_ids: torch.Tensor
    token_weights: torch.Tensor

    def __init__(self, num_concepts: int, feature_size: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(feature_size))
        self.keys = nn.Buffer(torch.zeros(num_concepts, feature_size))
        self.prior = nn.Buffer(torch.zeros(num_concepts))
        self.token_ids = nn.Buffer(torch.zeros(num_concepts, MAX_NAME_TOKENS, dtype=torch.long))
        self.token_weights = nn.Buffer(torch.zeros(num_concepts, MAX_NAME_TOKENS))

    @classmethod
    def of(cls, config: PreTrainedConfig, feature_size: int | None) -> Self | None:
        return cls(config.num_concepts, feature_size) if config.num_concepts and feature_size else None

    def init_own_weights(self) -> None:
        for buffer in self.buffers():
            init.zeros_(buffer)

    def centred(self, frame_vectors: torch.Tensor) -> torch.Tensor:
        """Most of a frame's vector is common to all frames. This is the rest, with values of about 1."""
        return self._deviation(frame_vectors) * (2 * len(self.centre)) ** 0.5

    def forward(self, frame_vectors: torch.Tensor, word_embeddings: nn.Module) -> torch.Tensor:
        """`(..., feature_size)` to `(..., width)`: a mixture of the names' embeddings, about as long as one word's."""
        names = word_embeddings(self.token_ids) * self.token_weights[..., None]
        return self._surprise(frame_vectors).to(names.dtype) @ names.sum(1)

    @torch.no_grad()
    def fit(
        self,
        clips: Sequence[torch.Tensor],
        shows: torch.Tensor,
        name_vectors: torch.Tensor,
        name_tokens: Sequence[Sequence[int]],
    ) -> None:
        """
        Args:
            clips: Each clip's frame vectors, `(frames, feature_size)`.
            shows: `(clips, concepts)`, 1 where a concept is among a clip's answers.
            name_vectors: `(concepts, feature_size)`, unit vectors from SigLIP's text encoder.
            name_tokens: Each name's tokens.
        """
        for buffer in self.buffers():
            buffer.zero_()
        clip_vectors = torch.stack([F.normalize(frames.float(), dim=-1).mean(0) for frames in clips])
        centre = clip_vectors.mean(0)
        counts = shows.sum(0)
        clip_means = shows.T @ (clip_vectors - centre) / (counts[:, None] + CLIPS_PRIOR)
        # A rare concept would recognise its own training clips, and the model would learn to trust it too much.
        clip_means[counts < CLIPS_PRIOR] = 0

        used = len(name_tokens)
        self.centre.copy_(centre)
        self.keys[:used] = name_vectors + CLIPS_WEIGHT * clip_means
        self.prior[:used] = counts / counts.sum()

        usual_length = self._surprise(torch.cat(list(clips)).to(self.keys.device)).norm(dim=-1).mean()
        for row, tokens in enumerate(name_tokens):
            kept = torch.tensor(tokens[:MAX_NAME_TOKENS])
            self.token_ids[row, : len(kept)] = kept
            self.token_weights[row, : len(kept)] = 1 / (len(kept) * usual_length.clamp(min=0.01))

    def _deviation(self, frame_vectors: torch.Tensor) -> torch.Tensor:
        return F.normalize(frame_vectors.float(), dim=-1) - self.centre

    def _surprise(self, frame_vectors: torch.Tensor) -> torch.Tensor:
        """How much more probable each concept is in a frame than in any frame."""
        logits = LOGIT_SCALE * self._deviation(frame_vectors) @ self.keys.float().T
        log_prior = self.prior.float().clamp(min=1e-30).log()
        return (logits.float() + log_prior).softmax(-1) - self.prior


def with_mean_first(frames: torch.Tensor) -> torch.Tensor:
    """`(videos, T, width)` to `(videos, 1 + T, width)`, to line up with a [CLS] token and the frames' tokens."""
    return torch.cat([frames.mean(1, keepdim=True), frames], 1)


def concept_settings(vision_model: Part) -> dict[str, str | int]:
    """The fields of a config that give a model concepts, if its vision model has a text encoder to name them."""
    if isinstance(vision_model, str) and joins_pictures_and_words(vision_model):
        return {"concept_model": vision_model, "num_concepts": MAX_CONCEPTS}
    return {}
