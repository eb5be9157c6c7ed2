"""Findings as a chat completion, or as the chunks of one."""

import json
import secrets
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from ..inference import Answer
from ..pipelines.answering import moments_as_dicts
from ..search import Findings
from .errors import ApiError
from .growing_text import before_stop, settled_text, unsent_text
from .jobs import Job


class Reply:
    """
    Args:
        model: The model's name in the API.
        streams_usage: Whether a stream ends with a chunk that counts the tokens.
    """

    def __init__(self, job: Job, model: str, streams_usage: bool) -> None:
        self.job = job
        self.streams_usage = streams_usage
        self._heading = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}

    def completion(self, findings: Findings) -> dict[str, Any]:
        choices = []
        for index, answer in enumerate(self._answers(findings)):
            message = {"role": "assistant", "content": answer.text, "refusal": None}
            choices.append({"index": index, "message": message, **_ending(answer, findings)})
        return self._heading | {"object": "chat.completion", "choices": choices, "usage": self._usage()}

    async def events(self, update: str | Findings) -> AsyncIterator[str]:
        """Server-sent events, from the job's first update on."""
        yield self._delta_event(0, {"role": "assistant", "content": ""})
        sent = ""
        try:
            while isinstance(update, str):
                settled = settled_text(update, self.job.stops)
                if settled.startswith(sent) and settled != sent:
                    yield self._delta_event(0, {"content": settled.removeprefix(sent)})
                    sent = settled
                update = await self.job.next_update()
        except ApiError as error:
            # The status has been sent. OpenAI's clients raise an error that comes as an event.
            yield _event(error.body())
            return

        for index, answer in enumerate(self._answers(update)):
            if index > 0:
                yield self._delta_event(index, {"role": "assistant", "content": ""})
                sent = ""
            if rest := unsent_text(answer.text, sent):
                yield self._delta_event(index, {"content": rest})
            last = {"index": index, "delta": {}, "answer": answer.text, **_ending(answer, update)}
            yield self._chunk_event([last])
        if self.streams_usage:
            yield self._chunk_event([], usage=self._usage())
        yield "data: [DONE]\n\n"

    def _answers(self, findings: Findings) -> list[Answer]:
        answers = []
        for answer in findings.answers:
            text = before_stop(answer.text, self.job.stops)
            answers.append(answer if text == answer.text else replace(answer, text=text, finish_reason="stop"))
        return answers

    def _usage(self) -> dict[str, Any]:
        usage = self.job.usage
        return {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "total_tokens": usage.prompt_tokens + usage.completion_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        }

    def _delta_event(self, index: int, delta: dict[str, str]) -> str:
        return self._chunk_event([{"index": index, "delta": delta, "finish_reason": None}])

    def _chunk_event(self, choices: list[dict[str, Any]], **fields: Any) -> str:
        return _event(self._heading | {"object": "chat.completion.chunk", "choices": choices, **fields})


def _ending(answer: Answer, findings: Findings) -> dict[str, Any]:
    moments = moments_as_dicts(findings)
    return {"finish_reason": answer.finish_reason, "logprobs": None, "score": answer.score, "moments": moments}


def _event(data: dict[str, Any]) -> str:
    return f"data: {json.dumps(data)}\n\n"
