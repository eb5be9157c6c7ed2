"""How long work and doubtful input are reported."""

from collections.abc import Callable, Iterable, Sized
from contextvars import ContextVar

from tqdm.auto import tqdm

# It takes the arguments of `progress`, and gives the same items back. The demo shows progress in its page this way.
type ProgressDisplay = Callable[[Iterable, str, str, int | None], Iterable]
progress_display: ContextVar[ProgressDisplay | None] = ContextVar("progress_display", default=None)


class VideoWarning(UserWarning):
    """About the user's own data. The command line shows these, and no other library's."""


def progress[Item](items: Iterable[Item], description: str, unit: str, total: int | None = None) -> Iterable[Item]:
    """A bar that shows only on a terminal, and only once the work has proved long."""
    if display := progress_display.get():
        return display(items, description, unit, len(items) if isinstance(items, Sized) else total)
    return tqdm(items, description, total, unit=unit, disable=None, leave=False, delay=3)
