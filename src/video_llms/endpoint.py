"""The one client for OpenAI-compatible servers. Remote answers and the judge both go through it."""

import re
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from email.utils import mktime_tz, parsedate_tz
from typing import IO, Any
from urllib.parse import parse_qsl, unquote, urlsplit

lazy import openai
lazy from openai.types.chat import ChatCompletion, ChatCompletionChunk

from .media.sources import is_url, public_url

RETRIES = 4
RATE_LIMIT_SECONDS = 90  # how long a call goes on being retried after HTTP 429, as most limits are by the minute
TIMEOUT_SECONDS = 600  # a busy server may queue a request for minutes
CONNECT_SECONDS = 10
MAX_OUTAGES = 16  # in a row, after which calls fail without being made
MAX_REASON_CHARACTERS = 300
UNREACHABLE_SECONDS = 1  # for which a failed look-up stands, so that each row of a batch does not wait for its own
STARTING_STATUSES = (502, 503, 504)  # from a server that is loading its model, or from the proxy before it
SERVED_FIELD = "video_llms"  # in an entry of /v1/models

type ChatMessages = Sequence[Mapping[str, Any]]


class ServerError(OSError):
    """One call failed. Others may succeed.

    Attributes:
        cause: A few words that are equal for all failures of one kind, such as `HTTP 500`.
        reason: The server's own words, if it gave any.
        code: The server's own name for the error, if it gave one.
    """

    def __init__(self, message: str, cause: str = "", reason: str = "", code: str | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.reason = reason
        self.code = code


class EndpointError(ValueError):
    """The URL, the model's name or the key is wrong, so no call can succeed."""


@dataclass(frozen=True)
class ServedModel:
    """What `video-llms serve` says of its model, so that a client asks it as a local pipeline would.

    Attributes:
        caption_prompt, short_answer_prompt, is_specialist, reads_speech: Those of its `Engine`.
        finds_speech: Whether the model's own processor looks the speech up.
        max_video_bytes: The largest upload that the server takes.
    """

    caption_prompt: str
    short_answer_prompt: str
    is_specialist: bool
    reads_speech: bool
    finds_speech: bool
    max_video_bytes: int


class Endpoint:
    """A model on a server. Any thread may call it. Its errors never hold the key, or the URL's password or query.

    Args:
        url: Such as `http://localhost:8000/v1`. Nothing is sent to any other address.
        model: Its name there. With None, the server's only model.
        api_key: The only key that is sent. OpenAI's own environment variables are for OpenAI's servers.
    """

    def __init__(self, url: str, model: str | None, api_key: str | None = None) -> None:
        if not is_url(url) or not urlsplit(url).hostname:
            raise ValueError("The server's URL must start with http:// or https://, as in http://localhost:8000/v1.")
        self.name = f"The server at {public_url(url)}"
        api_key = (api_key or "").strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise ValueError("The key has a character that an HTTP header cannot hold.")

        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query))
        self._secrets = [secret for secret in (api_key, unquote(parts.password or ""), *query.values()) if secret]
        base_path = parts.path.rstrip("/").removesuffix("/chat/completions")
        self._client = openai.OpenAI(
            base_url=parts._replace(path=base_path, query="").geturl(),
            api_key=api_key or "none",
            default_query=query,
            max_retries=RETRIES,
            timeout=openai.Timeout(TIMEOUT_SECONDS, connect=CONNECT_SECONDS),
            # A redirect would send the user's data to an address that they did not name.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        # The client adds headers from OpenAI's environment variables. All but the usual ones are left out.
        usual = re.compile("accept|content-type|user-agent", re.IGNORECASE)
        self._headers: dict[str, Any] = {
            name: openai.omit for name in self._client.default_headers if not usual.fullmatch(name)
        }
        self._headers["Authorization"] = f"Bearer {api_key}" if api_key else openai.omit
        self._refused_fields: set[str] = set()
        self._outages = 0
        self._models: list[Any] | None = None
        self._unreachable: tuple[float, ServerError] | None = None
        self.model = model or self._only_model()
        self.name = f"{self.model} at {public_url(url)}"

    def reset_outages(self) -> None:
        """Call this at the start of a run, so that a server that has come back is tried again."""
        self._outages = 0

    def complete(
        self, messages: ChatMessages, fields: Mapping[str, Any], optional: Mapping[str, Any]
    ) -> ChatCompletion:
        """
        Args:
            fields: The rest of the request's body.
            optional: Fields that some servers refuse, as reasoning models do a temperature. One that this server
                refuses is left out from then on.
        """
        completion = self._create(messages, fields, optional, stream=False)
        if not getattr(completion, "choices", None):
            raise ServerError(f"{self.name} did not answer with a chat completion.", "not a chat completion")
        return completion

    def stream(
        self, messages: ChatMessages, fields: Mapping[str, Any], optional: Mapping[str, Any]
    ) -> Generator[ChatCompletionChunk]:
        """As `complete`. Closing the generator closes the connection, which is how a server learns to stop."""
        with self._create(messages, fields, optional, stream=True) as chunks, self._translating_errors():
            yield from chunks

    def served_model(self) -> ServedModel | None:
        """None unless the server is `video-llms serve`. Raises ServerError if it cannot be reached."""
        for model in self._listed_models():
            described = getattr(model, SERVED_FIELD, None)
            # It has one model. If that is not the one named, it says so when it is asked.
            if isinstance(described, Mapping):
                return ServedModel(**{field.name: described[field.name] for field in fields(ServedModel)})
        return None

    def upload(self, file: IO[bytes]) -> str:
        """Send a video to the server's files API, and return its id there. Its name is not sent."""
        self._check_outages()
        with self._translating_errors():
            uploaded = self._patiently(
                lambda: self._client.files.create(
                    file=("video", file), purpose="user_data", extra_headers=self._headers
                )
            )
        self._outages = 0
        return uploaded.id

    def _listed_models(self) -> list[Any]:
        """Empty for a server that answers, but does not list its models."""
        if self._models is not None:
            return self._models
        if self._unreachable and time.monotonic() - self._unreachable[0] < UNREACHABLE_SECONDS:
            raise self._unreachable[1].with_traceback(None)
        try:
            # The client would retry a server that has no such route, if it says so with a status of 500 or more.
            self._models = self._list_models(self._client.with_options(max_retries=0))
        except openai.APIError as error:
            is_down = isinstance(error, openai.APIConnectionError)
            if is_down or getattr(error, "status_code", None) in STARTING_STATUSES:
                self._models = self._wait_for_models()
        except ValueError, AttributeError:  # the reply is not JSON
            pass
        return self._models or []

    def _wait_for_models(self) -> list[Any]:
        try:
            with self._translating_errors():
                return self._list_models(self._client)
        except ServerError as error:
            self._unreachable = time.monotonic(), error
            raise

    def _list_models(self, client: openai.OpenAI) -> list[Any]:
        listing = client.models.list(extra_headers=self._headers)
        return list(getattr(listing, "data", None) or ())

    def _only_model(self) -> str:
        self._models = self._wait_for_models()
        names = [model.id for model in self._models]
        if len(names) != 1:
            raise EndpointError(f"{self.name} has {len(names)} models, so name the one to use. {', '.join(names[:10])}")
        return names[0]

    def _check_outages(self) -> None:
        if self._outages >= MAX_OUTAGES:
            cause = "not asked, because the server had stopped answering"
            raise ServerError(f"{self.name} was {cause}.", cause)

    def _create(self, messages: Any, fields: Mapping[str, Any], optional: Mapping[str, Any], stream: bool) -> Any:
        self._check_outages()
        sent = {name: value for name, value in optional.items() if name not in self._refused_fields}
        with self._translating_errors():
            response = self._post(messages, fields, sent, stream)
        self._outages = 0
        return response

    def _post(self, messages: Any, fields: Mapping[str, Any], optional: Mapping[str, Any], stream: bool) -> Any:
        body = {**optional, **fields}
        if "logprobs" not in body:
            body.pop("top_logprobs", None)
        try:
            return self._patiently(
                lambda: self._client.chat.completions.create(
                    model=self.model, messages=messages, stream=stream, extra_body=body, extra_headers=self._headers
                )
            )
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            named = {name for name in optional if name in error.message}
            if not named:
                raise
        others = {name: value for name, value in optional.items() if name not in named}
        response = self._post(messages, fields, others, stream)
        # Only now is it known that they were the cause. An error may simply quote the whole request.
        self._refused_fields |= named
        return response

    def _patiently[Reply](self, call: Callable[[], Reply]) -> Reply:
        """The client's own retries are spent in seconds, which is too soon for a rate limit to lift."""
        deadline = time.monotonic() + RATE_LIMIT_SECONDS
        while True:
            try:
                return call()
            except openai.RateLimitError as error:
                wait = _seconds_to_wait(error)
                # An empty account gives 429 too, and waiting does not fill it.
                if error.code == "insufficient_quota" or time.monotonic() + wait > deadline:
                    raise
            time.sleep(wait)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            status = error.status_code
            if status in (401, 403, 404) or 300 <= status < 400:
                # The reply is not quoted, because some servers repeat a part of the key in it.
                message = f"{self.name} answered HTTP {status}. Check its URL, its model name and the key."
                raise EndpointError(message) from None
            if status in (408, 409, 429) or status >= 500:
                self._outages += 1
            reason = self._reason(error)
            message = f"{self.name} answered HTTP {status}: {reason}"
            raise ServerError(message, f"HTTP {status}", reason, error.code) from None
        except openai.APIConnectionError as error:
            self._outages += 1
            cause = "timed out" if isinstance(error, openai.APITimeoutError) else "could not be reached"
            raise ServerError(f"{self.name} {cause}.", cause) from None
        except openai.APIError as error:
            reason = self._reason(error)
            raise ServerError(f"{self.name} failed: {reason}", "an error in the reply", reason) from None

    def _reason(self, error: openai.APIError) -> str:
        body = error.body
        reason = str(body.get("message", body)) if isinstance(body, Mapping) else error.message
        for secret in self._secrets:
            reason = reason.replace(secret, "...")
        return " ".join(reason.split())[:MAX_REASON_CHARACTERS]


def _seconds_to_wait(error: openai.RateLimitError) -> float:
    """What `Retry-After` asks for, in seconds or as a date, and at least one second."""
    header = error.response.headers.get("retry-after", "")
    if date := parsedate_tz(header):
        return max(mktime_tz(date) - time.time(), 1.0)
    return max(float(header), 1.0) if re.fullmatch(r"\d+(\.\d+)?", header) else 1.0
