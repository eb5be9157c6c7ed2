"""The one way in: requests go to the first back end that accepts them, and come back in order."""

from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import groupby, islice

from .backends import Backend
from .choices import ChoiceRanker
from .ordering import run_grouped
from .requests import Failure, Outcome, Request, Result


class Engine:
    """Make one with `local_engine` or `remote_engine`.

    Attributes:
        backends: Fastest first. The last accepts every request.
        caption_prompt: The question that asks this model for a caption.
        short_answer_prompt: What to add to a question to get a bare answer. Empty if the model needs no telling.
        ranker: For a model whose choices are not simply ranked as the back end scores them.
        is_specialist: Whether the model was trained on one job, and so is best asked as it was then.
        reads_speech: Whether its prompt should hold what is said, if the caller gives no transcript.
    """

    def __init__(
        self,
        backends: Sequence[Backend],
        caption_prompt: str,
        short_answer_prompt: str,
        ranker: ChoiceRanker | None = None,
        is_specialist: bool = False,
        reads_speech: bool = True,
    ) -> None:
        self.backends = backends
        self.caption_prompt = caption_prompt
        self.short_answer_prompt = short_answer_prompt
        self.ranker = ranker
        self.is_specialist = is_specialist
        self.reads_speech = reads_speech

    def check(self, request: Request) -> None:
        """Raise ValueError if the model cannot take the request, whatever its videos hold. They are not opened."""
        self._backend_for(request).check(self._views(request)[0])

    def run(self, requests: Sequence[Request]) -> Generator[Outcome]:
        """Yield each request's outcome, in order, as soon as it is ready. A video is read once for all its requests."""
        return run_grouped(requests, lambda request: request.videos_key, self._run_and_rank)

    def stream(self, request: Request) -> Generator[str | Result]:
        """Yield the answer so far as it grows, and the result last. Closing the generator cancels the work."""
        self.check(request)
        if not request.choices:
            yield from self._backend_for(request).stream(request)
            return
        (outcome,) = self.run([request])
        if isinstance(outcome, Failure):
            raise outcome.error
        yield outcome

    def clear_cache(self) -> None:
        """Forget the videos that were kept for later questions."""
        for backend in self.backends:
            backend.clear_cache()

    def _run_and_rank(self, requests: Sequence[Request]) -> Generator[Outcome]:
        with closing(self._run_in_order(requests)) as outcomes:
            for request, outcome in zip(requests, outcomes, strict=True):
                yield _best_first(outcome, request)

    def _run_in_order(self, requests: Sequence[Request]) -> Generator[Outcome]:
        priors = self.ranker.priors(requests) if self.ranker else {}
        for backend, group in groupby(requests, key=self._backend_for):
            views_by_request = [self._views(request) for request in group]
            with closing(backend.run([view for views in views_by_request for view in views])) as view_outcomes:
                for views in views_by_request:
                    outcomes = list(islice(view_outcomes, len(views)))
                    if self.ranker and views[0].choices:
                        yield self.ranker.combine(views, outcomes, priors.get(views[0].choices))
                    else:
                        yield outcomes[0]

    def _views(self, request: Request) -> list[Request]:
        return self.ranker.views(request) if self.ranker else [request]

    def _backend_for(self, request: Request) -> Backend:
        return next(backend for backend in self.backends if backend.accepts(request))


def _best_first(outcome: Outcome, request: Request) -> Outcome:
    if isinstance(outcome, Failure):
        return outcome
    ranked = sorted(outcome.answers, key=lambda answer: answer.score or 0, reverse=True)
    return Result(tuple(ranked[: request.generation.top_k]))
