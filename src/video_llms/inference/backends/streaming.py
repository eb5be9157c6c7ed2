"""`generate` cannot be paused, so a streamed answer is written on a thread that hands over each token's text."""

import threading
from collections.abc import Callable, Generator
from contextvars import copy_context
from queue import SimpleQueue

from ..listener import Listener
from ..requests import Failure, Outcome, Result


class QueueListener(Listener):
    def __init__(self) -> None:
        super().__init__()
        self.updates: SimpleQueue[str | Outcome] = SimpleQueue()

    def on_text(self, text: str, is_draft: bool) -> None:
        self.updates.put(text)


def stream_answer(answer: Callable[[Listener], Outcome]) -> Generator[str | Result]:
    """Yield what `answer` tells its listener, and then its result. Closing the generator stops it."""
    listener = QueueListener()

    def work() -> None:
        try:
            listener.updates.put(answer(listener))
        except Exception as error:
            listener.updates.put(Failure(error))

    # The context carries the caller's display of progress.
    thread = threading.Thread(target=work, daemon=True, context=copy_context())
    thread.start()
    try:
        while isinstance(update := listener.updates.get(), str):
            yield update
    except GeneratorExit:
        listener.should_stop = True
        thread.join()  # it stops at its next token
        raise
    finally:
        # After Ctrl-C it may still be encoding the video, so it is not waited for.
        listener.should_stop = True
    if isinstance(update, Failure):
        raise update.error
    yield update
