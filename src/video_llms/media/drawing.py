"""Draw tracks on a video, and keep its timing and its sound."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import NotRequired, TypedDict

from PIL import Image, ImageDraw

from .encoding import encode_video
from .labels import draw_label
from .masks import Mask, decode_mask
from .sources import VideoSource

COLOURS = ("#ff3b30", "#00c853", "#2979ff", "#ffd600", "#d500f9", "#00e5ff")
MIN_LABEL_PIXELS = 12
MASK_OPACITY = 110  # of 255


class Track(TypedDict):
    """One tracked object, as the tracking pipeline returns it. Each list has an entry for each frame id."""

    label: str
    score: float
    frame_ids: list[int]
    timestamps: list[float]
    boxes: list[list[float]]
    masks: NotRequired[list[Mask]]


def draw_tracks(source: VideoSource, tracks: Sequence[Track], path: str | os.PathLike) -> None:
    """Write the video as displayed, with labelled boxes and any masks, as H.264 and AAC, one frame at a time."""
    marks = defaultdict(list)
    for index, track in enumerate(tracks):
        masks: Sequence[Mask | None] = track.get("masks") or [None] * len(track["boxes"])
        colour = COLOURS[index % len(COLOURS)]
        for frame_id, box, mask in zip(track["frame_ids"], track["boxes"], masks, strict=True):
            marks[frame_id].append((box, mask, track["label"], colour))

    def paint(image: Image.Image, frame_id: int) -> None:
        for box, mask, label, colour in marks.get(frame_id, ()):
            if mask:
                opacity = decode_mask(mask).astype("uint8") * MASK_OPACITY
                image.paste(colour, mask=Image.fromarray(opacity))
            draw_box(image, box, label, colour)

    encode_video(source, path, paint=paint)


def draw_box(image: Image.Image, box: Sequence[float], label: str, colour: str) -> None:
    size = max(min(image.size) // 24, MIN_LABEL_PIXELS)
    ImageDraw.Draw(image).rectangle(list(box), outline=colour, width=max(size // 6, 1))
    label = " ".join(label.split())
    if label:
        tag = draw_label(label, size, colour)
        # The label sits above the box's top left corner, unless that would put part of it outside the frame.
        left = max(min(round(box[0]), image.width - tag.width), 0)
        top = max(round(box[1]) - tag.height, 0)
        image.paste(tag, (left, top))
