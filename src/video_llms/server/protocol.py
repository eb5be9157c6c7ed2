"""The body of a chat completion request: OpenAI's fields, and ours."""

from itertools import groupby
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from ..inference import MAX_CHOICES
from ..inference.backends.remote_messages import MAX_FRAMES
from ..pipelines.arguments import MAX_TURNS
from .errors import ApiError, field_error
from .settings import MAX_ANSWER_TOKENS, MAX_FRAME_PIXELS, MAX_TEXT_CHARACTERS

MAX_PARTS = 2 * MAX_FRAMES + 2  # each frame may have a line of text before it
MAX_STOP_STRINGS = 16

# OpenAI's fields that have no bearing on the answer.
IGNORED_FIELDS = {
    *("metadata", "parallel_tool_calls", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
    *("safety_identifier", "service_tier", "store", "user"),
}
# Fields that the server lacks. Many clients always send them, with these values that ask for nothing.
NEUTRAL_VALUES: dict[str, list[Any]] = {
    "chat_template_kwargs": [{}, {"enable_thinking": False}],
    "frequency_penalty": [0],
    "logit_bias": [{}],
    "logprobs": [False],
    "modalities": [["text"]],
    "presence_penalty": [0],
    "tool_choice": ["none", "auto"],
    "tools": [[]],
    "top_logprobs": [0],
}

type Seconds = Annotated[float, Field(ge=0)]
type TokenCount = Annotated[int, Field(ge=1, le=MAX_ANSWER_TOKENS)]


class Fields(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Link(Fields):
    url: str


class FileReference(Fields):
    file_id: str | None = None
    file_data: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.file_id is None) == (self.file_data is None):
            raise ValueError("give either file_id or file_data")
        return self


class TimedFrames(Fields):
    urls: list[str] = Field(min_length=1, max_length=MAX_FRAMES)
    times: list[Seconds] = Field(max_length=MAX_FRAMES)
    duration: float = Field(gt=0)

    @model_validator(mode="after")
    def _has_a_time_for_each(self) -> Self:
        if len(self.times) != len(self.urls) or max(self.times) > self.duration:
            raise ValueError("give one time for each frame, within the duration")
        return self


class TextPart(Fields):
    type: Literal["text"]
    text: str


class VideoPart(Fields):
    type: Literal["video_url"]
    video_url: Link


class FilePart(Fields):
    type: Literal["file"]
    file: FileReference


class ImagePart(Fields):
    type: Literal["image_url"]
    image_url: Link


class FramesPart(Fields):
    type: Literal["frames"]
    frames: TimedFrames


type Part = Annotated[TextPart | VideoPart | FilePart | ImagePart | FramesPart, Field(discriminator="type")]


class ChatMessage(Fields):
    role: Literal["system", "developer", "user", "assistant"]
    content: list[Part] = Field(max_length=MAX_PARTS)

    @field_validator("content", mode="before")
    @classmethod
    def _as_parts(cls, content: Any) -> Any:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    @model_validator(mode="after")
    def _only_the_user_shows_video(self) -> Self:
        if self.role != "user" and not all(isinstance(part, TextPart) for part in self.content):
            raise ValueError("only the user's messages can hold video")
        return self

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if isinstance(part, TextPart))


class NamedSchema(Fields):
    definition: dict[str, Any] = Field(alias="schema")


class ResponseFormat(Fields):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: NamedSchema | None = None

    @model_validator(mode="after")
    def _has_its_schema(self) -> Self:
        if (self.type == "json_schema") != (self.json_schema is not None):
            raise ValueError("the type 'json_schema' and the field json_schema go together")
        return self

    @property
    def definition(self) -> dict[str, Any] | None:
        if self.json_schema is not None:
            return self.json_schema.definition
        return {"type": "object"} if self.type == "json_object" else None


class StreamOptions(Fields):
    include_usage: bool | None = False


class TimedText(Fields):
    start: Seconds
    end: Seconds
    text: str


class GenerateOptions(Fields):
    """The arguments of `generate` that a client may set. Some of the others would load or compile code."""

    length_penalty: float | None = Field(None, ge=-10, le=10)
    min_new_tokens: TokenCount | None = None
    min_p: float | None = Field(None, ge=0, le=1)
    no_repeat_ngram_size: TokenCount | None = None
    repetition_penalty: float | None = Field(None, gt=0, le=100)
    top_k: int | None = Field(None, ge=0, lt=2**31)


class ChatRequest(GenerateOptions):
    """Those of our own fields that have no comment are the pipeline's options of the same names."""

    model_config = ConfigDict(extra="forbid")

    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_TURNS)
    model: str | None = None
    max_completion_tokens: TokenCount | None = None
    max_tokens: TokenCount | None = None
    n: int | None = Field(None, ge=1, le=MAX_CHOICES)
    response_format: ResponseFormat = ResponseFormat()
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    stop: list[Annotated[str, Field(min_length=1, max_length=1000)]] = Field([], max_length=MAX_STOP_STRINGS)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    temperature: float | None = None
    top_p: float | None = None

    choices: list[str] | None = Field(None, max_length=MAX_CHOICES)
    do_sample: bool | None = None
    num_beams: int | None = None
    search: bool | None = None
    transcript: str | bool | list[TimedText] | None = None
    start: Seconds | None = None
    end: Seconds | None = None
    max_pixels: int | None = Field(None, ge=1, le=MAX_FRAME_PIXELS)
    num_frames: int | None = Field(None, ge=1, le=MAX_FRAMES)
    fps: float | None = Field(None, gt=0)
    # The times of the frames to show a chat model. Our own client sends them, once it has searched a long video.
    timestamps: list[Seconds] | None = Field(None, min_length=1, max_length=MAX_FRAMES)

    @model_validator(mode="before")
    @classmethod
    def _without_idle_fields(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        kept = {}
        for name, value in body.items():
            if value is not None and name not in IGNORED_FIELDS and value not in NEUTRAL_VALUES.get(name, ()):
                kept[name] = value
        return kept

    @field_validator("stop", mode="before")
    @classmethod
    def _as_list(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if self.messages[-1].role != "user":
            raise ValueError("The last message must be the user's")
        if sum(value is not None for value in (self.num_frames, self.fps, self.timestamps)) > 1:
            raise ValueError("Give only one of num_frames, fps and timestamps")
        if self.timestamps and self.search is not False:
            raise ValueError("timestamps choose the frames, so they need search to be false")
        if self.stop and (self.choices or self.response_format.definition is not None):
            raise ValueError("stop would cut a choice or JSON short, so it cannot be used with them")
        texts = [message.text for message in self.messages] + (self.choices or [])
        if isinstance(self.transcript, list):
            texts += [cue.text for cue in self.transcript]
        if sum(map(len, texts)) > MAX_TEXT_CHARACTERS:
            raise ValueError(f"The request's text is over {MAX_TEXT_CHARACTERS:,} characters")
        return self


def parse_chat_request(body: bytes | bytearray) -> ChatRequest:
    try:
        return ChatRequest.model_validate_json(body)
    except ValidationError as error:
        # Pydantic's own message would quote the input, which may be a whole video.
        problems = error.errors(include_input=False)
    first = problems[0]
    cause = first["msg"].removeprefix("Value error, ") + "."
    if not first["loc"]:
        raise ApiError(cause)
    if first["type"] == "extra_forbidden":
        # All are named, so that a client that drops refused fields needs only one more try.
        names = [str(problem["loc"][0])[:100] for problem in problems[:10] if problem["type"] == "extra_forbidden"]
        raise ApiError(f"The server does not support {', '.join(names)}.", 400, "unsupported_parameter", names[0])
    raise field_error(_field_name(first["loc"]), cause)


def _field_name(location: tuple[int | str, ...]) -> str:
    """Such as `messages[0].content[1].file`. Pydantic names a part twice: by its type, and then by its field."""
    steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step, _ in groupby(location)]
    return "".join(steps).removeprefix(".")
