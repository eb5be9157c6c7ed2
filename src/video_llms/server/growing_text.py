"""What can be sent of an answer that is still being written. A stream cannot take back what it has sent."""

import re
from bisect import bisect_left
from collections.abc import Sequence

LAST_WORD_END = re.compile(r".*[^\W_]", re.DOTALL)


def before_stop(text: str, stops: Sequence[str]) -> str:
    """The text up to the first of the stop strings."""
    return text[: min((text.find(stop) for stop in stops if stop in text), default=len(text))]


def settled_text(text: str, stops: Sequence[str] = ()) -> str:
    """The start of the text that the finished answer will have too."""
    text = before_stop(text, stops)
    unsettled = max([_repeated_length(text), *(_begun_length(text, stop) for stop in stops)])
    # A tokenizer tidies the spaces around punctuation once it has seen what follows.
    words = LAST_WORD_END.match(text[: len(text) - unsettled])
    return words[0] if words else ""


def unsent_text(answer: str, sent: str) -> str:
    """Rarely, a tokenizer respells what was sent. The rest then starts where the two differ."""
    while not answer.startswith(sent):
        sent = sent[:-1]
    return answer.removeprefix(sent)


def _repeated_length(text: str) -> int:
    """How much of the end repeats earlier text. If that goes on, it is a loop, which the engine cuts off."""
    return bisect_left(range(1, len(text)), True, key=lambda length: text[-length:] not in text[:-1])


def _begun_length(text: str, stop: str) -> int:
    """How much of the end could be the start of the stop string."""
    return next((length for length in range(len(stop) - 1, 0, -1) if text.endswith(stop[:length])), 0)
