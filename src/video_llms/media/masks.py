"""Masks as COCO's uncompressed run lengths, which are small and fit in JSON."""

from typing import TypedDict

import numpy as np


class Mask(TypedDict):
    """An object's pixels in one frame, in run-length encoding.

    Attributes:
        size: The frame's height and width.
        counts: The lengths of the runs of background and object in turn, down each column from the left.
    """

    size: list[int]
    counts: list[int]


def encode_mask(pixels: np.ndarray) -> Mask:
    columns = pixels.ravel(order="F")
    changes = np.flatnonzero(np.diff(columns, prepend=False))
    run_lengths = np.diff(changes, prepend=0, append=len(columns))
    return Mask(size=list(pixels.shape), counts=run_lengths.tolist())


def decode_mask(mask: Mask) -> np.ndarray:
    """One of a track's `masks`, as a boolean array of the frame's height and width.

    Example:
        >>> decode_mask({"size": [2, 2], "counts": [1, 2, 1]}).tolist()
        [[False, True], [True, False]]
    """
    is_object = np.arange(len(mask["counts"])) % 2 == 1
    return is_object.repeat(mask["counts"]).reshape(mask["size"], order="F")
