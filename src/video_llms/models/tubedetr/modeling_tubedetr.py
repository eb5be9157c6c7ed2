"""TubeDETR: a box in every frame, and a span of time, for the thing that a sentence names."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import nn
from torch.nn import functional as F
from torchvision.ops import MLP
from transformers import AutoModel, PreTrainedModel
from transformers import initialization as init
from transformers.utils import ModelOutput

from ..base import VideoPreTrainedModel, with_gain
from ..parts import feature_map
from .augmentation import crop_in_space, crop_in_time
from .configuration_tubedetr import TubeDETRConfig
from .losses import tube_losses
from .original import load_original
from .transformer import TubeDETRDecoderLayer, TubeDETREncoderLayer, image_positions, sinusoids

INFERENCE_FRAMES = 16  # through the backbone at a time


@dataclass
class TubeDETROutput(ModelOutput):
    """
    Attributes:
        losses: The parts of `loss` before weighting, each summed over the decoder's layers.
        pred_boxes: `(rows, T, 4)`: centre x, centre y, width and height, as shares of the frame without its padding.
        span_logits: `(rows, T, 2)`, for each frame being the start, and the end.
        spans: `(rows, 2)`, the likeliest start, and the frame after the likeliest later end.
    """

    loss: torch.Tensor | None = None
    losses: dict[str, torch.Tensor] | None = None
    pred_boxes: torch.Tensor | None = None
    span_logits: torch.Tensor | None = None
    spans: torch.Tensor | None = None


class TubeDETRForVideoGrounding(VideoPreTrainedModel):
    """Finds one tube for each sentence, in clips of any length.

    Example:
        >>> model, processor = build_tubedetr("tiny")
        >>> boxes = model(**processor(videos="clip.mp4", text="Track the red cup")).pred_boxes
    """

    config_class = TubeDETRConfig
    can_track = True
    accepts_loss_kwargs = False  # the losses are means over a batch
    _keys_to_ignore_on_load_missing = [r"num_batches_tracked$"]

    def __init__(
        self,
        config: TubeDETRConfig,
        backbone: PreTrainedModel | None = None,
        text_encoder: PreTrainedModel | None = None,
    ) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.backbone = backbone or AutoModel.from_config(config.vision_config)
        self.input_projection = with_gain(nn.Linear(config.backbone_width or width, width), 1.0)
        self.text_encoder = text_encoder or AutoModel.from_config(config.text_config)
        self.text_projection = nn.Sequential(
            nn.Linear(config.text_config.hidden_size, width), nn.LayerNorm(width, eps=1e-12), nn.Dropout(config.dropout)
        )
        self.encoder_layers = nn.ModuleList(TubeDETREncoderLayer(config) for _ in range(config.encoder_layers))
        self.fast_encoder, self.fast_residual = nn.Linear(width, width), with_gain(nn.Linear(width, width), 0)
        self.query = nn.Parameter(torch.empty(1, width))
        self.decoder_layers = nn.ModuleList(TubeDETRDecoderLayer(config) for _ in range(config.decoder_layers))
        self.decoder_norm = nn.LayerNorm(width)
        self.box_head = MLP(width, [width, width, 4])
        self.span_head = MLP(width, [width, 2], dropout=config.span_dropout)
        self.post_init()

    @classmethod
    def from_original(cls, path: str | os.PathLike) -> Self:
        """Load one of TubeDETR's released files, or MDETR's with ResNet-101 as a start for training. No code is run."""
        return load_original(cls, path)

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if module is self:
            init.normal_(self.query)

    @property
    def frame_encoder(self) -> nn.Module:
        return self.backbone

    def set_trainable(self, parts: Collection[str] | None = None, frozen: Collection[str] = ()) -> None:
        super().set_trainable(parts, frozen)
        for module in self._fixed_modules():
            module.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._fixed_modules():
            module.eval()
        return self

    def encode_frames(self, pixel_values_videos: torch.Tensor) -> torch.Tensor:
        """`(videos, T, 3, H, W)` to `(videos, T, h, w, channels)`. Only the slow branch's frames keep a gradient."""
        frames = pixel_values_videos.flatten(0, 1)
        frame_numbers = torch.arange(len(frames), device=frames.device) % pixel_values_videos.shape[1]
        is_slow = frame_numbers % self.config.stride == 0

        # BatchNorm that is not frozen needs a branch's frames all at once.
        chunk_size = INFERENCE_FRAMES if self.config.freeze_batch_norm else len(frames)
        with torch.no_grad():
            maps = [feature_map(self.backbone, chunk) for chunk in frames[~is_slow].split(chunk_size)]
        maps += [feature_map(self.backbone, chunk) for chunk in frames[is_slow].split(chunk_size)]

        original_order = is_slow.argsort(stable=True).argsort()
        return torch.cat(maps)[original_order].unflatten(0, pixel_values_videos.shape[:2])

    def embed_video(self, frame_features: torch.Tensor, **video_inputs: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """The slow branch's frames and all frames, each as `(videos, frames, h * w, width)`."""
        features = frame_features.flatten(2, 3).to(self.input_projection.weight.dtype)
        return self.input_projection(features[:, :: self.config.stride]), self.input_projection(features.detach())

    def forward(
        self,
        input_ids: torch.Tensor,
        pixel_values_videos: torch.Tensor | None = None,
        attention_mask: torch.Tensor | None = None,
        video_shapes: torch.Tensor | None = None,
        frame_features: torch.Tensor | None = None,
        video_index: torch.Tensor | None = None,
        labels: torch.Tensor | None = None,
        **kwargs: Any,
    ) -> TubeDETROutput:
        """
        Args:
            input_ids: `(rows, length)`.
            pixel_values_videos: `(videos, T, 3, H, W)`, padded with zeros at the end, bottom and right.
            video_shapes: `(videos, 3)`, each one's frames, height and width before padding.
            frame_features: The output of `encode_frames`, in place of the pixels.
            video_index: `(rows,)`, each row's video. By default, row by row.
            labels: `(rows, T, 4)`, like `pred_boxes`, and zeros for the frames outside the span.
        """
        features = self.encode_frames(pixel_values_videos) if frame_features is None else frame_features  # type: ignore[arg-type]
        index = self.rows_videos(input_ids, video_index)
        valid_frames, valid_cells = (it[index] for it in _valid_parts(features, video_shapes))
        if self.training and self.config.augment and labels is not None:
            cell_sizes = _cell_sizes(features, video_shapes)[index]
            valid_cells, labels = crop_in_space(valid_cells, labels.float(), cell_sizes)
            valid_frames = crop_in_time(valid_frames, labels)
        text_mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        text = self.text_projection(self.text_encoder(input_ids, attention_mask=text_mask).last_hidden_state)
        slow, fast = (branch[index] for branch in self.embed_video(features))

        positions = image_positions(valid_cells, self.config.hidden_size).to(slow.dtype)
        if self.config.positions_in_features:
            slow = slow + positions[:, None]
        positions = F.pad(positions, (0, 0, 0, text.shape[1]))
        padding = ~torch.cat([valid_cells.flatten(1), text_mask.bool()], 1)
        memory = self._encode(slow, fast, text, positions, padding)
        states, attentions = self._decode(memory, positions, padding, valid_frames)

        boxes, span_logits = self.box_head(states).float().sigmoid(), self.span_head(states)
        loss = losses = None
        if labels is not None:
            outputs = zip(boxes, span_logits, attentions, strict=True)
            layers = [tube_losses(*it, labels, labels[..., 2:].prod(-1) > 0, valid_frames) for it in outputs]
            losses = {name: torch.stack([layer[name] for layer in layers]).sum() for name in layers[0]}
            loss = sum(getattr(self.config, f"{name}_weight") * part for name, part in losses.items())
        spans = _likeliest_spans(span_logits[-1], valid_frames)
        return TubeDETROutput(loss, losses, boxes[-1], span_logits[-1], spans)

    def _encode(
        self, slow: torch.Tensor, fast: torch.Tensor, text: torch.Tensor, positions: torch.Tensor, padding: torch.Tensor
    ) -> torch.Tensor:
        """Each slow frame meets the text. Every frame then takes its slow frame's result, and adds its own features."""
        rows, frames, cells, _ = slow.shape
        hidden = torch.cat([slow, text[:, None].expand(-1, frames, -1, -1).to(slow.dtype)], 2).flatten(0, 1)
        positions, padding = positions.repeat_interleave(frames, 0), padding.repeat_interleave(frames, 0)
        for layer in self.encoder_layers:
            hidden = layer(hidden, positions, padding)
        memory = hidden.unflatten(0, (rows, frames)).repeat_interleave(self.config.stride, 1)[:, : fast.shape[1]]
        visual, words = memory[:, :, :cells], memory[:, :, cells:]
        return torch.cat([visual + self.fast_residual(visual + self.fast_encoder(fast)), words], 2)

    def _decode(
        self, memory: torch.Tensor, positions: torch.Tensor, padding: torch.Tensor, valid_frames: torch.Tensor
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """Each layer's state, `(layers, rows, T, width)`, and its attention across time."""
        rows, frames, _, width = memory.shape
        time_queries = self.query + sinusoids(torch.arange(frames, device=memory.device), width).to(self.query.dtype)
        frame_queries = time_queries if self.config.time_in_cross_attention else self.query
        frame_inputs = (
            (memory + positions[:, None]).flatten(0, 1),
            memory.flatten(0, 1),
            padding.repeat_interleave(frames, 0),
        )
        hidden, states, attentions = self.query.new_zeros(rows, frames, width), [], []
        for layer in self.decoder_layers:
            hidden, attention = layer(hidden, time_queries, frame_queries, ~valid_frames, *frame_inputs)
            states.append(hidden)
            attentions.append(attention)
        return self.decoder_norm(torch.stack(states)), attentions

    def _fixed_modules(self) -> list[nn.Module]:
        return [
            module
            for name, module in self.backbone.named_modules()
            if self.config.freeze_batch_norm
            and (isinstance(module, nn.BatchNorm2d) or name in ("embedder", "encoder.stages.0"))
        ]


def _valid_parts(features: torch.Tensor, shapes: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor]:
    """The frames, `(videos, T)`, and the cells, `(videos, h, w)`, that are not padding."""
    sizes = features.shape[1:4]
    shapes = torch.tensor([sizes] * len(features), device=features.device) if shapes is None else shapes
    frames, rows, columns = (
        torch.arange(size, device=features.device) * extent.max() // size < extent[:, None]
        for size, extent in zip(sizes, shapes.T, strict=True)
    )
    # Cached features are padded themselves, with zeros, which can reach one cell further than padded pixels.
    cells = rows[:, :, None] & columns[:, None]
    return frames, cells & (features.any(1).any(-1) | ~features.flatten(1).any(1)[:, None, None])


def _cell_sizes(features: torch.Tensor, shapes: torch.Tensor | None) -> torch.Tensor:
    """`(videos, 2)`: a cell's width and height as shares of each video's frame. The last cell may overhang it."""
    videos, _, height, width, _ = features.shape
    if shapes is None:
        return 1 / torch.tensor([[width, height]] * videos, device=features.device)
    stride = 2 ** (shapes[:, 2].max() / width).log2().ceil()
    return stride / shapes[:, [2, 1]]


def _likeliest_spans(logits: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
    starts, ends = logits.detach().float().masked_fill(~valid[..., None], -torch.inf).unbind(-1)
    best_start, where = starts.cummax(1)
    end = (F.pad(best_start[:, :-1], (1, 0), value=-torch.inf) + ends).argmax(1)
    return torch.stack([where.gather(1, (end[:, None] - 1).clamp(min=0))[:, 0], end + 1], 1)
