"""One request, between the event loop that talks to its client and the thread that runs the model."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from ..inference import Usage
from ..search import Findings
from ..search.answerer import FindingsListener
from .errors import ApiError
from .growing_text import before_stop


class Job(FindingsListener):
    """Make it on the event loop. Any thread may then call its methods, but for `next_update`.

    Attributes:
        stops: The answer ends before the first of these strings.
        is_streamed: Whether the client wants the text as it grows.
        has_sent_text: Whether the client may have seen the start of an answer.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stops: Sequence[str] = ()
        self.is_streamed = False
        self.has_sent_text = False
        self.is_finished = False
        self._loop = asyncio.get_running_loop()
        self._updates: asyncio.Queue[str | Findings | ApiError] = asyncio.Queue()

    def on_text(self, text: str, is_draft: bool) -> None:
        if is_draft:
            return
        if before_stop(text, self.stops) != text:
            self.should_stop = True
        if self.is_streamed:
            self.has_sent_text = True
            self._send(text)

    def on_findings(self, findings: Findings) -> None:
        self.finish(findings)

    def finish(self, outcome: Findings | ApiError) -> None:
        """Only the first outcome counts. Any work that is still going on for the job stops."""
        if not self.is_finished:
            self.is_finished = True
            self._send(outcome)
        self.should_stop = True

    def restart(self) -> None:
        """Forget a try that failed."""
        self.usage = Usage()
        self.should_stop = False
        if self.is_finished:  # its client may have gone just now
            self.should_stop = True

    async def next_update(self) -> str | Findings:
        """The answer so far, or at last the findings."""
        update = await self._updates.get()
        if isinstance(update, ApiError):
            raise update
        return update

    def _send(self, update: str | Findings | ApiError) -> None:
        with suppress(RuntimeError):  # the server has stopped, and its loop is closed
            self._loop.call_soon_threadsafe(self._updates.put_nowait, update)
