"""TubeDETR's layers. As in DETR, positions are added to attention's queries and keys, unlike in torch's layers."""

import torch
from torch import nn
from torch.nn import functional as F

from .configuration_tubedetr import TubeDETRConfig


class TubeDETREncoderLayer(nn.Module):
    """Joins one frame's tokens with the text."""

    def __init__(self, config: TubeDETRConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.self_attn = nn.MultiheadAttention(width, config.num_attention_heads, config.dropout, batch_first=True)
        self.linear1 = nn.Linear(width, config.intermediate_size)
        self.linear2 = nn.Linear(config.intermediate_size, width)
        self.self_attn_norm, self.final_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, hidden: torch.Tensor, positions: torch.Tensor, padding: torch.Tensor) -> torch.Tensor:
        placed = hidden + positions
        attended, _ = self.self_attn(placed, placed, hidden, key_padding_mask=padding, need_weights=False)
        return self.feed_forward(self.self_attn_norm(hidden + self.dropout(attended)))

    def feed_forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return self.final_norm(hidden + self.dropout(self.linear2(self.dropout(F.relu(self.linear1(hidden))))))


class TubeDETRDecoderLayer(TubeDETREncoderLayer):
    """One vector for each frame attends across time, and then to its own frame's tokens."""

    def __init__(self, config: TubeDETRConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.cross_attn = nn.MultiheadAttention(width, config.num_attention_heads, config.dropout, batch_first=True)
        self.cross_attn_norm = nn.LayerNorm(width)

    def forward(  # type: ignore[override]
        self,
        hidden: torch.Tensor,
        time_queries: torch.Tensor,
        frame_queries: torch.Tensor,
        time_padding: torch.Tensor,
        keys: torch.Tensor,
        memory: torch.Tensor,
        padding: torch.Tensor,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """`hidden` is `(rows, T, width)`, and `memory` `(rows * T, tokens, width)`. Also gives attention in time."""
        placed = hidden + time_queries
        attended, weights = self.self_attn(placed, placed, hidden, key_padding_mask=time_padding)
        hidden = self.self_attn_norm(hidden + self.dropout(attended))
        placed = (hidden + frame_queries).flatten(0, 1)[:, None]
        attended, _ = self.cross_attn(placed, keys, memory, key_padding_mask=padding, need_weights=False)
        return self.feed_forward(self.cross_attn_norm(hidden + self.dropout(attended.reshape(hidden.shape)))), weights


def sinusoids(values: torch.Tensor, width: int) -> torch.Tensor:
    """`(...)` to `(..., width)`, sines and cosines in turn."""
    angles = values[..., None] / 10_000 ** (torch.arange(0, width, 2, device=values.device) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)


def image_positions(valid: torch.Tensor, width: int) -> torch.Tensor:
    """`(videos, h, w)` to `(videos, h * w, width)`. Each axis spans a full turn over the cells that are not padding."""
    counts = (valid.cumsum(axis, dtype=torch.float32) for axis in (1, 2))
    turns = [count / (count.amax(axis, keepdim=True) + 1e-6) for axis, count in enumerate(counts, 1)]
    return torch.cat([sinusoids(2 * torch.pi * turn, width // 2) for turn in turns], -1).flatten(1, 2)
