"""Follow one request while it is answered, even in a batch with others."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..feedback import progress, progress_display

if TYPE_CHECKING:
    from .requests import Result


class Cancelled(Exception):
    """Nobody is waiting for this work any more."""


@dataclass
class Usage:
    """The tokens that a request took.

    Attributes:
        cached_tokens: Those of `prompt_tokens` that were already in the KV cache.
    """

    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0


class Listener:
    """A local back end tells it of each token, and stops work on its request when it asks.

    Attributes:
        should_stop: Any thread may set it. An answer that has begun then ends at its next token, and one that has
            not fails with `Cancelled`. The other requests in the batch go on.
        usage: The back end fills it in.
    """

    def __init__(self) -> None:
        self.should_stop = False
        self.usage = Usage()

    def on_text(self, text: str, is_draft: bool) -> None:
        """Override it to get the answer so far, after each token.

        Args:
            is_draft: Whether any of the text may still be replaced, as in a beam search. Otherwise only its end may
                be dropped, if that turns out to be a loop.
        """

    def on_result(self, result: Result) -> None:
        """Override it to get an answer as soon as it ends, while the rest of its batch goes on.

        It is not called for choices, a beam search, or an answer that is cut at the token limit. The engine yields
        every outcome in any case.
        """


def is_stopped(listener: Listener | None) -> bool:
    return listener is not None and listener.should_stop


@contextmanager
def stopping_when(should_stop: Callable[[], bool]) -> Iterator[None]:
    """In this block, any work that reports its progress raises `Cancelled` at its next step once it should stop."""
    outer_display = progress_display.get()

    def display(items: Iterable, description: str, unit: str, total: int | None) -> Iterator:
        with progress_display.set(outer_display):
            shown = progress(items, description, unit, total)
        for item in shown:
            if should_stop():
                raise Cancelled
            yield item

    with progress_display.set(display):
        yield
