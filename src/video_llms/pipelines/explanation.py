"""A picture of where a model looked, for models that return selection maps."""

import textwrap
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image, ImageDraw, ImageFont
from torch.nn import functional as F
from torchvision.transforms.v2.functional import resize, to_pil_image

from ..data import Example
from ..media import Clip, VideoSource
from ..models.processing import stack_videos

SIDE, MARGIN, LINE, SHOWN_FRAMES = 112, 8, 22, 8
WIDTH = SHOWN_FRAMES * (SIDE + MARGIN) + MARGIN
TINT, STRONGEST_TINT = torch.tensor([255, 90, 0])[:, None, None], 0.75


def explain_answers(
    model: Any, processor: Any, video: VideoSource, questions: Sequence[str], answers: Sequence[str], **sampling: Any
) -> Image.Image:
    """For each question: each stream's share in the answer, and its frames, tinted where each round took tokens.

    A stream with more than eight frames shows the eight that it took most from.
    """
    check_explains(model)
    clips = processor.video_processor.read_streams(video, **sampling)
    pixels = [processor.video_processor.to_pixel_values(clip.frames).to(model.device) for clip in clips]
    text = processor.encode_examples(
        [Example(it, answer or "?", task="forward") for it, answer in zip(questions, answers, strict=True)]
    )
    inputs = {name: value.to(model.device) for name, value in text.items()}
    maps, shares = model.explain(**inputs, **stack_videos([{"pixel_values_videos": pixels}]))

    strips = []
    for row, (question, answer) in enumerate(zip(questions, answers, strict=True)):
        strips.append(_heading(textwrap.shorten(f"{question}  ->  {answer}", 120), bar=0))
        for stream, clip in enumerate(clips):
            frames, _, height, width = clip.frames.shape
            share = shares[row, stream].item()
            strips.append(_heading(f"{frames} frames of {width}x{height}: {share:.0%} of the answer", bar=share))
            strips += [_round(clip, it[stream][row].float().mean(0).cpu(), number) for number, it in enumerate(maps, 1)]

    picture, top = Image.new("RGB", (WIDTH, sum(strip.height for strip in strips)), "white"), 0
    for strip in strips:
        picture.paste(strip, (0, top))
        top += strip.height
    return picture


def check_explains(model: Any) -> None:
    if not hasattr(model, "explain"):
        raise ValueError(f"{model.name_or_path or type(model).__name__} has no selection maps to draw. IterCoTok has.")


def _heading(text: str, bar: float) -> Image.Image:
    strip = Image.new("RGB", (WIDTH, LINE + MARGIN), "white")
    canvas = ImageDraw.Draw(strip)
    canvas.rectangle(
        [MARGIN, MARGIN // 2, MARGIN + bar * (WIDTH - 2 * MARGIN), LINE + MARGIN // 2], "#ffd9a0" if bar else None
    )
    canvas.text((MARGIN + 2, MARGIN // 2 + 2), text, "black", ImageFont.load_default(15))
    return strip


def _round(clip: Clip, weights: torch.Tensor, number: int) -> Image.Image:
    """`weights` is `(T, h, w)`."""
    strip = Image.new("RGB", (WIDTH, SIDE + LINE), "white")
    shown = weights.sum((1, 2)).topk(min(SHOWN_FRAMES, len(weights))).indices.sort().values
    tint = F.interpolate(weights[shown, None] / weights.max(), SIDE, mode="bilinear") * STRONGEST_TINT
    grey = resize(clip.frames[shown], [SIDE, SIDE]).float().mean(1, keepdim=True)  # so that no colour passes for tint
    for column, frame in enumerate(grey * (1 - tint) + TINT * tint):
        left, label = MARGIN + column * (SIDE + MARGIN), f"round {number}, {clip.timestamps[shown[column]]:.2f} s"
        strip.paste(to_pil_image(frame.byte()), (left, 0))
        ImageDraw.Draw(strip).text((left, SIDE + 2), label, "black", ImageFont.load_default(11))
    return strip
