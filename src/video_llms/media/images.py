"""Videos that are image files, one for each frame. Only the frames that are asked for are decoded."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

from .clip import Timeline, VideoError

FORMATS_WITH_PREVIEWS = ("MPO",)  # a phone's JPEG can hold further pictures without being an animation


@dataclass(frozen=True)
class ImageFiles:
    """The paths of a video's frames in order, and what to call the video in errors."""

    name: str
    paths: tuple[Path, ...]
    frame_rate: float


class ImageVideo:
    """Gives image files the same interface as a video file."""

    def __init__(self, files: ImageFiles) -> None:
        self.name = files.name
        self._paths = files.paths
        self._index = 0
        self._frame = _read_frame(self._paths[0])
        self.size = list(self._frame.shape[-2:])
        count = len(self._paths)
        self.timeline = Timeline(np.arange(count) / files.frame_rate, 0.0, count / files.frame_rate)

    def frames_at(self, times: Iterable[float]) -> Iterator[tuple[torch.Tensor, float]]:
        for index in map(self.timeline.index_at, times):
            if index != self._index:
                self._frame = _read_frame(self._paths[index])
                self._index = index
            height, width = self._frame.shape[-2:]
            if [height, width] != self.size:
                raise VideoError(
                    f"{self._paths[index]}: is {width}x{height}, but the first frame, {self._paths[0].name}, is "
                    f"{self.size[1]}x{self.size[0]}; all must be alike"
                )
            # A copy, because a transform may work in place on a frame that is then repeated.
            yield self._frame.clone(), float(self.timeline.frame_times[index])


def read_image(path: str | os.PathLike) -> np.ndarray:
    """Read an image file. The result is as for `image_pixels`."""
    try:
        with Image.open(Path(path).expanduser()) as image:
            is_several = getattr(image, "is_animated", False) and image.format not in FORMATS_WITH_PREVIEWS
            pixels = image_pixels(image)
    except Image.UnidentifiedImageError:
        raise VideoError(f"{path}: is not an image that Pillow can read") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:  # Pillow raises all of these
        raise VideoError(f"{path}: cannot be read as an image ({error})") from None
    if is_several:
        raise VideoError(f"{path}: holds several pictures, so it cannot be one frame of a video")
    return pixels


def image_pixels(image: Image.Image) -> np.ndarray:
    """uint8 RGB, `(H, W, 3)`, as a viewer shows the image: upright, and on white where it is transparent."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Pillow would clip these to 8 bits, and not scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        page = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(page, image.convert("RGBA"))
    return np.array(image.convert("RGB"))


def _read_frame(path: Path) -> torch.Tensor:
    return torch.from_numpy(read_image(path)).permute(2, 0, 1)
