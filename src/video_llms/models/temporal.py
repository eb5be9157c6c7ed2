"""A transformer over one vector for each moment of a video."""

import torch
from torch import nn
from torch.nn import functional as F
from transformers import initialization as init


class TemporalEncoder(nn.Module):
    """`(clips, T, feature_size)` to `(clips, 1 + T, width)`: [CLS], then one token for each moment.

    Positions are learned for `length` moments, and interpolated for any other number.
    """

    def __init__(self, feature_size: int, width: int, length: int, layers: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.feature_norm = nn.LayerNorm(feature_size)
        self.feature_dropout = nn.Dropout(dropout)
        self.feature_projection = nn.Linear(feature_size, width)
        self.cls_token = nn.Parameter(torch.empty(1, 1, width))
        self.position_embeddings = nn.Parameter(torch.empty(1, length, width))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 4 * width, dropout, "gelu", batch_first=True, norm_first=True)
            for _ in range(layers)
        )
        self.final_norm = nn.LayerNorm(width)

    def init_own_weights(self) -> None:
        init.normal_(self.cls_token, std=0.02)
        # As large as the frames' content, or the order of frames is lost in it and takes long to learn.
        init.normal_(self.position_embeddings, std=0.5)

    def forward(self, frame_features: torch.Tensor) -> torch.Tensor:
        clips, frames, _ = frame_features.shape
        hidden = self.feature_norm(frame_features.to(self.cls_token.dtype))
        hidden = self.feature_projection(self.feature_dropout(hidden))
        hidden = hidden + F.interpolate(self.position_embeddings.mT, frames, mode="linear").mT
        hidden = torch.cat([self.cls_token.expand(clips, -1, -1), hidden], dim=1)
        for layer in self.layers:
            hidden = layer(hidden)
        return self.final_norm(hidden)
