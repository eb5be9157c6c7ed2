"""What a job gives the page to show."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Moment:
    """A stretch of the video, in seconds. A click on it moves the player there."""

    start: float
    end: float
    text: str = ""


@dataclass(frozen=True)
class Download:
    label: str
    file_name: str
    url: str


@dataclass(frozen=True)
class Result:
    """
    Attributes:
        note: A remark of the demo's own, apart from the model's `text`.
    """

    text: str = ""
    note: str = ""
    moments: tuple[Moment, ...] = ()
    video_url: str | None = None
    picture_url: str | None = None
    downloads: tuple[Download, ...] = ()
