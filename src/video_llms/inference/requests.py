"""What the engine is asked, and what it gives back."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal

from ..data import Segment
from ..defaults import DEFAULT_MAX_NEW_TOKENS as DEFAULT_MAX_NEW_TOKENS
from ..media import VideoSource
from ..media.sampling import Sampling
from .listener import Listener

MAX_BEAMS = 64
MAX_CHOICES = 10_000
MAX_VIDEOS = 64  # in one question

type Role = Literal["system", "user", "assistant"]
type FinishReason = Literal["stop", "length"]


@dataclass(frozen=True, eq=False)
class Stretch:
    """A video, or the part of it between two times, and how to sample it.

    Attributes:
        video: Anything that `load_video` takes.
        start, end, num_frames, fps, frame_rate: As for `load_video`. By default, the model's own sampling.
        max_pixels: The most pixels in a frame, for models that take frames of any size.
        timestamps: For a chat model, the ascending times of the frames to show, in place of `num_frames` and `fps`.
    """

    video: VideoSource
    start: float | None = None
    end: float | None = None
    num_frames: int | None = None
    fps: float | None = None
    frame_rate: float | None = None
    max_pixels: int | None = None
    timestamps: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        Sampling(self.num_frames, self.fps, start=self.start, end=self.end)
        check_count(self.max_pixels, "max_pixels")
        if self.frame_rate is not None and not (isinstance(self.frame_rate, Real) and 0 < self.frame_rate < math.inf):
            raise ValueError(f"frame_rate must be a positive number, got {self.frame_rate!r}.")

    @property
    def has_default_sampling(self) -> bool:
        return self.num_frames is None and self.fps is None and self.timestamps is None

    @property
    def settings(self) -> Hashable:
        """All that decides which frames a model sees, besides the video itself."""
        return self.start, self.end, self.num_frames, self.fps, self.frame_rate, self.max_pixels, self.timestamps

    @cached_property
    def source_key(self) -> Hashable:
        """Equal for stretches of the same source. The video is not opened."""
        return Segment(self.video).key

    @property
    def key(self) -> Hashable:
        """Equal for stretches of the same source with the same settings."""
        return self.source_key, self.settings


@dataclass(frozen=True)
class Message:
    """One turn of a conversation. Its videos come before its text."""

    role: Role
    text: str
    videos: tuple[Stretch, ...] = ()


@dataclass(frozen=True)
class GenerationOptions:
    """How answers are written.

    Attributes:
        max_new_tokens: The longest answer. By default 1,024, or as many as the model's context has room for.
        top_k: How many answers to give, best first.
        num_beams: The width of the beam search. By default the model's own, and at least `top_k`.
        do_sample: Whether to sample. By default, only if `temperature` is above 0 or `top_p` is given.
        temperature, top_p: For sampling. By default, the model's own.
        generate_kwargs: More arguments for `generate`, or more fields for a server's request.
        batch_size: The most sequences that run together. It does not change the answers.
    """

    max_new_tokens: int | None = None
    top_k: int = 1
    num_beams: int | None = None
    do_sample: bool | None = None
    temperature: float | None = None
    top_p: float | None = None
    generate_kwargs: Mapping[str, Any] = field(default_factory=dict)
    batch_size: int = 32

    def __post_init__(self) -> None:
        for name in ("max_new_tokens", "top_k", "num_beams", "batch_size"):
            check_count(getattr(self, name), name)
        if self.temperature is not None and not (isinstance(self.temperature, Real) and 0 <= self.temperature < 100):
            raise ValueError(f"temperature must be a number from 0 to under 100, got {self.temperature!r}.")
        if self.top_p is not None and not (isinstance(self.top_p, Real) and 0 < self.top_p <= 1):
            raise ValueError(f"top_p must be above 0 and at most 1, got {self.top_p!r}.")

    @property
    def samples(self) -> bool:
        if self.temperature == 0:
            return False
        if self.do_sample is not None:
            return bool(self.do_sample)
        return self.temperature is not None or self.top_p is not None


@dataclass(frozen=True)
class Request:
    """One question: a conversation that ends with a turn of the user's.

    Attributes:
        choices: Rank these answers instead of writing one.
        schema: A JSON Schema that the answer must follow.
        transcript: What is said in the video.
        lettered: Whether the prompt lists the choices, so that the model picks a letter. The engine decides this.
        listener: Follows the answer as a local model writes it, and can stop it.
    """

    messages: tuple[Message, ...]
    generation: GenerationOptions = field(default_factory=GenerationOptions)
    choices: tuple[str, ...] | None = None
    schema: Mapping[str, Any] | None = None
    transcript: str | None = None
    lettered: bool = False
    listener: Listener | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not 1 <= len(self.videos) <= MAX_VIDEOS:
            raise ValueError(f"A question takes 1 to {MAX_VIDEOS} videos, got {len(self.videos):,}.")
        if self.choices is not None and self.schema is not None:
            raise ValueError("Pass choices or a schema, not both. A schema can list its choices under 'enum'.")
        for name in ("top_k", "num_beams"):
            width = getattr(self.generation, name) or 1
            if self.choices is None and width > MAX_BEAMS:
                raise ValueError(f"{name} can be at most {MAX_BEAMS} without choices, got {width}.")

    @property
    def videos(self) -> tuple[Stretch, ...]:
        return tuple(video for message in self.messages for video in message.videos)

    @property
    def videos_key(self) -> Hashable:
        """Equal for requests that can share one reading of their videos."""
        return tuple(video.key for video in self.videos)


@dataclass(frozen=True)
class Answer:
    """
    Attributes:
        score: From 0 to 1. It is None only if a server gives no log probabilities.
        finish_reason: `"length"` if the answer was cut at the token limit.
        num_tokens: How many tokens a local model's plain score is the geometric mean of.
    """

    text: str
    score: float | None
    finish_reason: FinishReason = "stop"
    num_tokens: int = 1


@dataclass(frozen=True)
class Result:
    """A request's answers, best first."""

    answers: tuple[Answer, ...]


@dataclass(frozen=True)
class Failure:
    """Why one request could not be answered. The others in its call are not affected."""

    error: Exception


type Outcome = Result | Failure

# These come from one request's own input. Any other error is a fault of the whole run, and is raised.
REQUEST_ERRORS = (ValueError, TypeError, OSError)


def check_count(value: object, name: str) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
        raise ValueError(f"{name} must be a whole number, 1 or more, got {value!r}.")


# For a request whose text alone is wanted. A template only needs to know that there is a video.
ANY_VIDEO = Stretch(b"")
