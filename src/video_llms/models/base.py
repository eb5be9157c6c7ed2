"""What every architecture's model shares."""

from abc import abstractmethod
from collections.abc import Collection
from typing import Self

import torch
from torch import nn
from transformers import PreTrainedModel


class VideoPreTrainedModel(PreTrainedModel):
    """A video model made of named parts, any of which can be frozen.

    In training, `forward` takes one row of text per question, one row of pixels per video, and `video_index`, which
    gives each question's video.
    """

    input_modalities = ("video", "text")
    supports_gradient_checkpointing = True

    @property
    @abstractmethod
    def frame_encoder(self) -> nn.Module:
        """The part that `encode_frames` runs. While it is frozen, training computes its output only once."""

    @abstractmethod
    def encode_frames(self, pixel_values_videos: torch.Tensor) -> torch.Tensor:
        """What `forward` accepts as `frame_features`, in place of the pixels."""

    def set_trainable(self, parts: Collection[str] | None = None) -> None:
        """Train the named submodules and freeze the rest. With no names, train everything."""
        modules = [self] if parts is None else [self.get_submodule(name) for name in parts]
        self.requires_grad_(False)
        for module in modules:
            module.requires_grad_(True)

    def train(self, mode: bool = True) -> Self:
        """Frozen parts stay in evaluation mode, or their BatchNorm statistics would keep moving."""
        super().train(mode)
        for part in filter(is_frozen, self.children()):
            part.eval()
        return self


def is_frozen(module: nn.Module) -> bool:
    parameters = list(module.parameters())
    return bool(parameters) and not any(parameter.requires_grad for parameter in parameters)
