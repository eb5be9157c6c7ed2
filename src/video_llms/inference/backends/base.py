"""The interface of a back end."""

from collections.abc import Generator, Sequence
from typing import Protocol

from ..requests import Outcome, Request, Result


class Backend(Protocol):
    def accepts(self, request: Request) -> bool:
        """Whether it can give the reference's answer to this request. If not, the engine tries its next back end."""

    def check(self, request: Request) -> None:
        """Raise ValueError if the model cannot take the request, whatever its videos hold. They are not opened."""

    def run(self, requests: Sequence[Request]) -> Generator[Outcome]:
        """Yield each request's outcome, in order, as soon as it is ready. Neighbours on one video share its reading.

        A request with choices gets all of them, in the order given, with scores that sum to 1.
        """

    def stream(self, request: Request) -> Generator[str | Result]:
        """Yield the answer so far as it grows, and the result last. Closing the generator cancels the work."""

    def clear_cache(self) -> None:
        """Forget the videos that were kept for later questions."""
