"""Requests that take turns, report their progress, and can be stopped."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum, auto

from torch.nn.modules.module import register_module_forward_pre_hook

from ..feedback import progress_display
from .results import Result

# A stopped job ends within one layer of a model. If it is stuck, as in a download, the next starts after this long.
SECONDS_TO_STOP = 3

logger = logging.getLogger(__name__)
_job_of_this_thread: ContextVar[Job | None] = ContextVar("job", default=None)


class Kind(StrEnum):
    ASK = auto()
    SEARCH = auto()
    CAPTION = auto()
    TRACK = auto()
    EXPLAIN = auto()
    CONVERT = auto()


class State(StrEnum):
    WAITING = auto()
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()
    STOPPED = auto()


class Stopped(Exception):
    """Raised on a stopped job's thread, to end its work."""


@dataclass(eq=False)
class Step:
    """What a job is doing. With a `total`, it has done `done` of that many units."""

    description: str
    unit: str = ""
    total: float | None = None
    done: float = 0


class Job:
    """
    Args:
        text: What the visitor typed.

    Attributes:
        steps: Each is a part of the one before it.
        result: As much of it as there is so far.
    """

    def __init__(self, id: str, kind: Kind, text: str = "") -> None:
        self.id = id
        self.kind = kind
        self.text = text
        self.state = State.WAITING
        self.steps: list[Step] = []
        self.result = Result()
        self.error: Exception | None = None
        self.started_at: float | None = None
        self.ended = threading.Event()
        self._lock = threading.Lock()

    def run(self, work: Callable[[Job], None]) -> None:
        """Call this on a thread of the job's own."""
        with self._lock:
            if self.ended.is_set():
                return
            self.state = State.RUNNING
            self.started_at = time.monotonic()
        _job_of_this_thread.set(self)
        progress_display.set(self._counted)
        try:
            work(self)
        except Exception as error:
            # A stopped job may fail in any way, because its video can be deleted under it.
            if not self.ended.is_set() and not isinstance(error, ValueError | OSError):
                logger.exception("A request failed.")
            self.fail(error)
        else:
            self._end(State.DONE)

    def stop(self) -> None:
        self._end(State.STOPPED)

    def fail(self, error: Exception) -> None:
        # Its traceback would keep the work's tensors in memory.
        error.__context__ = error.__cause__ = None
        self._end(State.FAILED, error.with_traceback(None))

    def raise_if_stopped(self) -> None:
        if self.state is State.STOPPED:
            raise Stopped

    def show(self, result: Result) -> None:
        self.raise_if_stopped()
        self.result = result

    @contextmanager
    def step(self, description: str, unit: str = "", total: float | None = None) -> Iterator[Step]:
        self.raise_if_stopped()
        step = Step(description, unit, total)
        self.steps.append(step)
        try:
            yield step
        finally:
            self.steps.remove(step)

    def _counted[Item](self, items: Iterable[Item], description: str, unit: str, total: int | None) -> Iterator[Item]:
        """Each loop that shows a progress bar on a terminal becomes a step."""
        with self.step(description, unit, total) as step:
            for item in items:
                self.raise_if_stopped()
                # Some loops take their items well ahead of the work on them, so a full bar could stay for long.
                if step.done + 1 == total:
                    step.total = None
                yield item
                step.done += 1

    def _end(self, state: State, error: Exception | None = None) -> None:
        """Only the first ending counts."""
        with self._lock:
            if not self.ended.is_set():
                self.error = error
                self.state = state
                self.ended.set()


class JobQueue:
    """Runs jobs in the order in which they came, `at_once` at a time."""

    def __init__(self, at_once: int) -> None:
        self._turns = ThreadPoolExecutor(at_once, "video-llms-demo")

    def add(self, job: Job, work: Callable[[Job], None]) -> None:
        self._turns.submit(self._take_turn, job, work)

    def close(self) -> None:
        """Stop the jobs first, because this waits for them."""
        self._turns.shutdown(cancel_futures=True)

    def _take_turn(self, job: Job, work: Callable[[Job], None]) -> None:
        # On a daemon thread, so that a job that is stuck can be left behind.
        thread = threading.Thread(target=job.run, args=[work], daemon=True)
        thread.start()
        job.ended.wait()
        thread.join(SECONDS_TO_STOP)


@contextmanager
def stoppable_models() -> Iterator[None]:
    """Inside this block, a stopped job ends before the next layer of any model. Other threads are not affected."""

    def before_layer(*_: object) -> None:
        if job := _job_of_this_thread.get():
            job.raise_if_stopped()

    with register_module_forward_pre_hook(before_layer):
        yield
