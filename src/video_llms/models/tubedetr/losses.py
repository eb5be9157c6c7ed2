"""TubeDETR's four losses, for one decoder layer."""

import torch
from torchvision.ops import box_convert, generalized_box_iou_loss

EPSILON = 1e-6


def tube_losses(
    boxes: torch.Tensor,
    span_logits: torch.Tensor,
    attention: torch.Tensor,
    target_boxes: torch.Tensor,
    in_span: torch.Tensor,
    valid: torch.Tensor,
) -> dict[str, torch.Tensor]:
    """
    Args:
        boxes: `(rows, T, 4)`, like `target_boxes`.
        span_logits: `(rows, T, 2)`.
        attention: `(rows, T, T)`, the decoder's attention across time.
        in_span: `(rows, T)`, the frames that have a target.
        valid: `(rows, T)`, the frames that are not padding.
    """
    predicted, target = boxes[in_span].float(), target_boxes[in_span].float()
    corners = (box_convert(it, "cxcywh", "xyxy") for it in (predicted, target))
    outside = valid & ~in_span
    strays = -(1 - attention.float() + EPSILON).clamp(min=EPSILON).log().sum(2) * outside
    return {
        "box": (predicted - target).abs().sum() / len(target),
        "giou": generalized_box_iou_loss(*corners, reduction="mean"),
        "span": _span_loss(span_logits.float(), in_span, valid),
        "guided_attention": (strays.sum(1) / (outside.sum(1) + EPSILON)).mean(),
    }


def _span_loss(logits: torch.Tensor, in_span: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
    """The divergence of the predicted start and end from a bell around each true one."""
    frames = torch.arange(in_span.shape[1], device=in_span.device)
    ends = torch.stack([in_span.int().argmax(1), (frames * in_span).amax(1)], 1)
    bells = (-((frames[:, None] - ends[:, None]) ** 2) / 2).exp() + EPSILON
    predicted = logits.masked_fill(~valid[..., None], -torch.inf).softmax(1)
    return (predicted * ((predicted + EPSILON) / (bells / bells.sum(1, keepdim=True))).log()).sum(2).mean()
