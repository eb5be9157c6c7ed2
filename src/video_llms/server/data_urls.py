"""Bytes and frames that come inside a request."""

import base64
import io
from collections.abc import Sequence

from PIL import Image

from ..media import Clip, VideoError
from ..media.arrays import NAME, as_clip
from ..media.images import image_pixels
from .errors import field_error
from .settings import MAX_IMAGE_PIXELS

# Pillow reads many more, and for some it starts another program.
IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "GIF")


def is_data_url(url: str) -> bool:
    return url[:5].lower() == "data:"


def decode_data_url(url: str, param: str) -> bytes:
    """Its media type is not trusted. The content decides how it is read."""
    header, comma, data = url.partition(",")
    if not (is_data_url(url) and comma and header.lower().endswith(";base64")):
        raise field_error(param, "must be a data URL in base64, as in data:video/mp4;base64,AAAA.")
    return decode_base64(data, param)


def decode_base64(data: str, param: str) -> bytes:
    try:
        # The `base64` command breaks its lines.
        return base64.b64decode(data.replace("\r", "").replace("\n", ""), validate=True)
    except ValueError:
        raise field_error(param, "is not valid base64.") from None


class ImageDecoder:
    """For one request. A small file can hold a huge picture, so pixels are counted before they are decoded."""

    def __init__(self) -> None:
        self._pixels = 0

    def clip(self, urls: Sequence[str], times: Sequence[float], duration: float, param: str) -> Clip:
        try:
            frames = as_clip([self._decode(url, param) for url in urls], None).frames
        except VideoError as error:
            raise field_error(param, str(error).removeprefix(f"{NAME}: "), code="invalid_image") from None
        return Clip(frames, list(times), duration)

    def _decode(self, url: str, param: str) -> object:
        file = io.BytesIO(decode_data_url(url, param))
        try:
            with Image.open(file, formats=IMAGE_FORMATS) as image:
                self._pixels += image.width * image.height
                if self._pixels <= MAX_IMAGE_PIXELS:
                    # With channels first, an image that is three pixels high is not mistaken.
                    return image_pixels(image).transpose(2, 0, 1)
        except Image.DecompressionBombError:
            pass
        except OSError, SyntaxError, ValueError:  # Pillow raises all of these
            raise field_error(param, "an image is not a JPEG, PNG, WebP or GIF.", code="invalid_image") from None
        cause = f"the images have over {MAX_IMAGE_PIXELS:,} pixels in all. Send a video file instead."
        raise field_error(param, cause, 413, "too_large")
