"""The engine: typed requests in, ranked answers out, from a model in this process or on a server.

A request goes from `Engine.run` to a back end. A local one has `prompts` turn it into tokens and frames, encodes the
video once, and hands the search to transformers' `generate`, in `generation.py`.
"""

from .assembly import answering_parts, local_engine, remote_engine
from .backends import Backend
from .backends.remote import DEFAULT_CONCURRENCY
from .cache import DEFAULT_CACHE_BYTES
from .engine import Engine
from .listener import Cancelled, Listener, Usage, is_stopped, stopping_when
from .local_model import LocalModel
from .ordering import run_grouped
from .prompts import ChatPromptBuilder
from .prompts.wording import CAPTION_PROMPT, SHORT_ANSWER_PROMPT
from .requests import (
    ANY_VIDEO,
    DEFAULT_MAX_NEW_TOKENS,
    MAX_CHOICES,
    REQUEST_ERRORS,
    Answer,
    Failure,
    GenerationOptions,
    Message,
    Outcome,
    Request,
    Result,
    Stretch,
    check_count,
)

__all__ = [
    "ANY_VIDEO",
    "CAPTION_PROMPT",
    "DEFAULT_CACHE_BYTES",
    "DEFAULT_CONCURRENCY",
    "DEFAULT_MAX_NEW_TOKENS",
    "MAX_CHOICES",
    "REQUEST_ERRORS",
    "SHORT_ANSWER_PROMPT",
    "Answer",
    "Backend",
    "Cancelled",
    "ChatPromptBuilder",
    "Engine",
    "Failure",
    "GenerationOptions",
    "Listener",
    "LocalModel",
    "Message",
    "Outcome",
    "Request",
    "Result",
    "Stretch",
    "Usage",
    "answering_parts",
    "check_count",
    "is_stopped",
    "local_engine",
    "remote_engine",
    "run_grouped",
    "stopping_when",
]
