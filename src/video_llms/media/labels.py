"""Render a text label as an image, in whichever script it is written."""

import io
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, features
lazy import pymupdf_fonts
lazy from anyascii import anyascii
lazy from fontTools.ttLib import TTFont

MAX_CHARACTERS = 80
LINE_HEIGHT = 1.35  # as a multiple of the font size
# For the scripts that the bundled font lacks. Pillow finds these by name in the system's folders.
SYSTEM_FONTS = (
    "NotoSansCJK-Regular.ttc",  # Linux
    "NotoSansCJK-VF.ttc",
    "Arial Unicode.ttf",  # macOS
    "msyh.ttc",  # Windows
    "malgun.ttf",
    "Nirmala.ttc",
)


@dataclass(frozen=True, eq=False)
class _Font:
    file: bytes
    code_points: frozenset[int]

    @classmethod
    def read(cls, file: bytes) -> _Font:
        character_map = TTFont(io.BytesIO(file), fontNumber=0, lazy=True).getBestCmap()
        return cls(file, frozenset(character_map))


@lru_cache(maxsize=64)
def draw_label(label: str, size: int, colour: str) -> Image.Image:
    """Black text of this size on a coloured background."""
    text = "".join(map(_drawable, unicodedata.normalize("NFC", label[:MAX_CHARACTERS])))
    # Characters that one font has are drawn together, so that they join and run in their script's direction.
    runs = []
    for font, characters in groupby(text, _font_for):
        font = font or _bundled_font()
        face = ImageFont.truetype(io.BytesIO(font.file), size)
        runs.append(("".join(characters), face))

    padding = size // 6
    width = sum(face.getlength(run) for run, face in runs)
    image = Image.new("RGB", (round(width) + 2 * padding + 1, round(LINE_HEIGHT * size)), colour)
    left: float = padding
    for run, face in runs:
        ImageDraw.Draw(image).text((left, size), run, "black", face, anchor="ls")
        left += face.getlength(run)
    return image


def _drawable(character: str) -> str:
    """The character, or its transliteration into Latin letters if it cannot be drawn."""
    # Pillow lays out Arabic and Hebrew only where the system has FriBiDi.
    would_be_reversed = unicodedata.bidirectional(character) in ("R", "AL") and not features.check("raqm")
    if would_be_reversed or _font_for(character) is None:
        return anyascii(character)
    return character


def _font_for(character: str) -> _Font | None:
    if ord(character) in _bundled_font().code_points:
        return _bundled_font()
    for font in _system_fonts():
        if ord(character) in font.code_points:
            return font
    return None


@cache
def _bundled_font() -> _Font:
    """FiraGO has Latin, Cyrillic, Greek, Arabic, Hebrew, Devanagari, Thai and Georgian."""
    return _Font.read(bytes(pymupdf_fonts.myfont("figo")))


@cache
def _system_fonts() -> list[_Font]:
    fonts = []
    for name in SYSTEM_FONTS:
        with suppress(OSError):  # it is not installed
            path = Path(str(ImageFont.truetype(name).path))
            fonts.append(_Font.read(path.read_bytes()))
    return fonts
