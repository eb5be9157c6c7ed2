"""The back end that sends frames to an OpenAI-compatible server."""

import json
import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from statistics import fmean
from typing import Any

lazy from openai.types.chat.chat_completion import Choice

from ...defaults import DEFAULT_CONCURRENCY
from ...endpoint import Endpoint, EndpointError, ServerError
from ...schemas import find_mismatch
from ..prompts.wording import LETTERS
from ..read_ahead import OpenFileLock
from ..requests import DEFAULT_MAX_NEW_TOKENS, REQUEST_ERRORS, Answer, Failure, Outcome, Request, Result
from .remote_messages import Part, chat_messages, read_frames

TOP_LOGPROBS = 20  # the most that vLLM and OpenAI give
# These would send the request to another model, or change the form of the reply.
RESERVED_FIELDS = {"messages", "model", "n", "stream"}


class RemoteBackend:
    """
    Args:
        concurrency: How many calls run at once.
    """

    def __init__(self, endpoint: Endpoint, concurrency: int = DEFAULT_CONCURRENCY) -> None:
        self.endpoint = endpoint
        self.concurrency = concurrency

    def accepts(self, request: Request) -> bool:
        return True

    def check(self, request: Request) -> None:
        options = request.generation
        if (options.num_beams or 1) > 1 or (options.top_k > 1 and not request.choices):
            raise ValueError("A server has no beam search, so num_beams must be 1, and so must top_k without choices.")
        check_extra_fields(request)

    def clear_cache(self) -> None:
        """Frames are kept only during a call. It is the server that keeps what it has read."""

    def run(self, requests: Sequence[Request]) -> Generator[Outcome]:
        self.endpoint.reset_outages()
        frames = SharedFrames(requests)
        return run_concurrently(lambda request: self._answer(request, frames), requests, self.concurrency)

    def stream(self, request: Request) -> Generator[str | Result]:
        self.endpoint.reset_outages()
        messages = chat_messages(request, read_frames(request.videos))
        text = ""
        finish_reason = None
        with closing(self.endpoint.stream(messages, _fields(request), _optional_fields(request))) as chunks:
            for chunk in chunks:
                for choice in chunk.choices:
                    finish_reason = choice.finish_reason or finish_reason
                    if choice.delta.content:
                        text += choice.delta.content
                        yield text.strip()
        if finish_reason is None:
            raise ServerError(f"{self.endpoint.name} closed the connection before the answer ended.")
        yield Result((self._checked_answer(text, None, finish_reason, request.schema),))

    def _answer(self, request: Request, frames: SharedFrames) -> Outcome:
        try:
            parts = frames.take(request)
            self.check(request)
            if request.choices:
                return self._choose(request, request.choices, parts)
            reply = self._ask(chat_messages(request, parts), request)
            tokens = _tokens(reply)
            score = math.exp(fmean(token.logprob for token in tokens)) if tokens else None
            return Result((self._checked_answer(reply.message.content, score, reply.finish_reason, request.schema),))
        except EndpointError:
            raise
        except REQUEST_ERRORS as error:
            return Failure(error)

    def _choose(self, request: Request, choices: Sequence[str], parts: list[list[Part]]) -> Result:
        """A schema holds the reply to the choices' letters, or to their own words if there are too few letters."""
        is_lettered = len(choices) <= len(LETTERS)
        labels = list(LETTERS[: len(choices)] if is_lettered else choices)
        properties = {"answer": {"type": "string", "enum": labels}}
        schema = {"type": "object", "properties": properties, "required": ["answer"], "additionalProperties": False}
        # A limit on an answer's length is not meant for the JSON around a letter.
        limit = max(request.generation.max_new_tokens or 0, DEFAULT_MAX_NEW_TOKENS)
        generation = replace(request.generation, max_new_tokens=limit)
        constrained = replace(request, choices=None, schema=schema, generation=generation)
        messages = chat_messages(replace(request, lettered=True) if is_lettered else constrained, parts)
        reply = self._ask(messages, constrained, top_logprobs=TOP_LOGPROBS)

        text = (reply.message.content or "").strip()
        # A server that ignores the schema may still give a bare letter.
        label = text.rstrip(".")
        if label not in labels:
            answer = self._checked_answer(text, None, reply.finish_reason, schema)
            if answer.finish_reason == "length":
                raise ServerError(f"{self.endpoint.name} ran out of tokens before it chose. Raise max_new_tokens.")
            label = json.loads(text)["answer"]

        probabilities = _label_probabilities(reply, label, labels) if is_lettered else None
        if probabilities is None:
            return Result((Answer(choices[labels.index(label)], None),))
        return Result(tuple(map(Answer, choices, probabilities, strict=True)))

    def _ask(self, messages: list[dict[str, Any]], request: Request, **fields: Any) -> Choice:
        optional = _optional_fields(request) | {"logprobs": True}
        return self.endpoint.complete(messages, fields | _fields(request), optional).choices[0]

    def _checked_answer(self, text: str | None, score: float | None, finish_reason: str | None, schema: Any) -> Answer:
        text = (text or "").strip()
        if finish_reason == "length":
            return Answer(text, score, "length")
        if finish_reason == "content_filter":
            raise ServerError(f"{self.endpoint.name} withheld the answer, by its content filter.")
        if schema is not None and (mismatch := find_mismatch(text, schema)):
            raise ServerError(f"{self.endpoint.name} did not follow the schema: {mismatch}.")
        return Answer(text, score)


class SharedFrames:
    """Reads each video once for all its requests, on the thread of the first, and lets it go after the last."""

    def __init__(self, requests: Sequence[Request]) -> None:
        self._uses_left = Counter(request.videos_key for request in requests)
        self._locks = {key: threading.Lock() for key in self._uses_left}
        self._open_files = OpenFileLock()
        self._frames: dict[Hashable, list[list[Part]]] = {}

    def take(self, request: Request) -> list[list[Part]]:
        key = request.videos_key
        with self._locks[key]:
            self._uses_left[key] -= 1
            if key not in self._frames:
                with self._open_files.reading(request.videos):
                    self._frames[key] = read_frames(request.videos)
            return self._frames[key] if self._uses_left[key] else self._frames.pop(key)


def run_concurrently(
    answer: Callable[[Request], Outcome], requests: Sequence[Request], concurrency: int
) -> Generator[Outcome]:
    """Yield each request's outcome, in order."""
    pool = ThreadPoolExecutor(concurrency, "video-llms")
    running: deque[Future[Outcome]] = deque()
    try:
        for request in requests:
            running.append(pool.submit(answer, request))
            # Some calls are queued, so that one slow answer does not leave the other threads idle.
            if len(running) > 4 * concurrency:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def check_extra_fields(request: Request) -> None:
    if reserved := request.generation.generate_kwargs.keys() & RESERVED_FIELDS:
        raise ValueError(f"generate_kwargs cannot set {min(reserved)!r}: the pipeline needs its own.")


def _fields(request: Request) -> dict[str, Any]:
    options = request.generation
    fields: dict[str, Any] = {"max_completion_tokens": options.max_new_tokens or DEFAULT_MAX_NEW_TOKENS}
    if options.samples:
        sampling = {"temperature": options.temperature, "top_p": options.top_p}
        fields |= {name: value for name, value in sampling.items() if value is not None}
    if request.schema is not None:
        fields["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": request.schema}}
    return fields | dict(options.generate_kwargs)


def _optional_fields(request: Request) -> dict[str, Any]:
    fields: dict[str, Any] = {"chat_template_kwargs": {"enable_thinking": False}}
    if not request.generation.samples:
        fields["temperature"] = 0
    return fields


def _tokens(reply: Choice) -> list[Any]:
    return (reply.logprobs and reply.logprobs.content) or []


def _label_probabilities(reply: Choice, chosen: str, labels: Sequence[str]) -> list[float] | None:
    """What the model gave each label at the token where it wrote the chosen one. None if the server does not say."""
    for token in reversed(_tokens(reply)):
        if _label_in(token.token) == chosen:
            log_probabilities = {other.token: other.logprob for other in [*(token.top_logprobs or ()), token]}
            weights = dict.fromkeys(labels, 0.0)
            for text, log_probability in log_probabilities.items():
                if _label_in(text) in weights:
                    weights[_label_in(text)] += math.exp(log_probability)
            # A label that is not listed is less likely than all that are. Counted as 0, it would make the chosen one
            # look certain when the model wanted to write no label at all.
            unlisted = math.exp(min(log_probabilities.values())) / 2
            weights = {label: weight or unlisted for label, weight in weights.items()}
            total = sum(weights.values())
            return [weight / total for weight in weights.values()] if total else None
    return None


def _label_in(token: str) -> str:
    return token.strip(' ":}.')
