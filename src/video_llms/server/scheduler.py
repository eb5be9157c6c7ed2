"""The one thread that uses the model. It answers together the requests that are waiting together."""

import logging
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import torch

from ..inference import Cancelled, Failure
from ..media import VideoError
from ..pipelines.question_answering import QuestionAnswering
from ..search import Question
from .errors import ApiError, client_gone, server_fault
from .jobs import Job
from .questions import Conversation

GATHER_SECONDS = 0.02  # how long a request that finds the model idle waits for others
ARRIVAL_SECONDS = 0.5  # how much longer a batch waits for requests that have come, and are still being read

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Work:
    job: Job
    conversation: Conversation
    question: Question


class Scheduler:
    def __init__(self, qa: QuestionAnswering, batch_size: int) -> None:
        self.qa = qa
        self.batch_size = batch_size
        self._arriving: set[Job] = set()
        self._waiting: dict[Job, Conversation] = {}
        self._running: dict[Job, Conversation] = {}
        self._is_closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="video-llms-model", daemon=True)
        self._thread.start()

    @property
    def num_waiting(self) -> int:
        return len(self._waiting)

    def expect(self, job: Job) -> None:
        """Its request has come, and will soon be submitted or withdrawn."""
        with self._changed:
            self._arriving.add(job)

    def submit(self, job: Job, conversation: Conversation) -> None:
        with self._changed:
            self._arriving.discard(job)
            if self._is_closed:
                job.finish(_shutting_down())
            elif not job.is_finished:
                self._waiting[job] = conversation
            self._changed.notify()

    def withdraw(self, job: Job) -> None:
        """Its client has gone. It leaves the queue, or its batch."""
        with self._changed:
            job.finish(client_gone())
            self._arriving.discard(job)
            self._waiting.pop(job, None)
            self._changed.notify()

    def close(self) -> None:
        """Refuse every request, those in progress too."""
        with self._changed:
            self._is_closed = True
            for job in [*self._waiting, *self._running]:
                job.finish(_shutting_down())
            self._waiting.clear()
            self._changed.notify()

    def join(self) -> None:
        """After `close`, wait for the model to end the step that it is in."""
        self._thread.join()

    def _work(self) -> None:
        while self._take_batch():
            self._answer_batch()
            # The videos can now be deleted.
            self._running = {}

    def _take_batch(self) -> bool:
        """False once the scheduler is closed."""
        with self._changed:
            if not self._waiting:
                self._changed.wait_for(lambda: self._waiting or self._is_closed)
                self._changed.wait_for(self._has_full_batch, GATHER_SECONDS)
            self._changed.wait_for(lambda: self._has_full_batch() or not self._arriving, ARRIVAL_SECONDS)
            oldest = list(islice(self._waiting, self.batch_size))
            self._running = {job: self._waiting.pop(job) for job in oldest}
            return not self._is_closed

    def _has_full_batch(self) -> bool:
        return len(self._waiting) >= self.batch_size

    def _answer_batch(self) -> None:
        together = []
        seeded = []
        for job, conversation in self._running.items():
            try:
                work = Work(job, conversation, conversation.question(self.qa, job))
            except Exception as error:
                job.finish(_api_error(error, conversation))
                continue
            if conversation.seed is not None and work.question.request.generation.samples:
                seeded.append(work)
            else:
                together.append(work)

        self._answer(together)
        # A batch's rows draw from one random generator, so a seed repeats an answer only if it runs alone.
        for work in seeded:
            with torch.random.fork_rng():
                torch.manual_seed(work.conversation.seed)
                self._answer([work])

    def _answer(self, batch: Sequence[Work]) -> None:
        try:
            with closing(self.qa.answerer.run([work.question for work in batch])) as outcomes:
                for work, outcome in zip(batch, outcomes, strict=True):
                    if isinstance(outcome, Failure):
                        work.job.finish(_api_error(outcome.error, work.conversation))
                    else:
                        work.job.finish(outcome)
            return
        except BaseException:  # a panic in a Rust library is no `Exception`, and the thread must outlive it
            logger.exception("A batch of %d failed.", len(batch))

        # One request may be the cause, or the batch too large for the memory. So each gets another try, alone.
        for work in batch:
            if work.job.is_finished:
                continue
            if len(batch) == 1 or work.job.has_sent_text:
                work.job.finish(server_fault())
            else:
                work.job.restart()
                self._answer([work])


def _api_error(error: Exception, conversation: Conversation) -> ApiError:
    if isinstance(error, Cancelled):
        return client_gone()
    if not isinstance(error, ValueError | TypeError):
        logger.error("A request failed.", exc_info=error)
        return server_fault()
    message = str(error)
    for video in conversation.videos:
        message = video.hide_path(message)
    return ApiError(message, code="invalid_video" if isinstance(error, VideoError) else None)


def _shutting_down() -> ApiError:
    return ApiError("The server is shutting down.", 503)
