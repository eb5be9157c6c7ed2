"""Plan each question, have the engine answer the plans, and give each answer with its evidence."""

import io
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby

from ..inference import (
    REQUEST_ERRORS,
    Cancelled,
    Engine,
    Failure,
    Listener,
    Result,
    is_stopped,
    run_grouped,
    stopping_when,
)
from ..media import EncodedVideo, OpenedSource, open_source
from .index import VideoIndex
from .planner import Planner
from .questions import Findings, Plan, Question, about

# This many videos are planned before the engine starts on them, so that it can batch them and read ahead.
VIDEOS_PER_RUN = 64
# But only this many of those that stay open meanwhile: they are long, or were downloaded.
OPEN_VIDEOS_PER_RUN = 4


class FindingsListener(Listener):
    """A listener that gets its question's findings as soon as they are ready, if that is before `run` yields them."""

    plan: Plan

    def on_result(self, result: Result) -> None:
        self.on_findings(self.plan.findings(result))

    def on_findings(self, findings: Findings) -> None:
        """Override it."""


class Answerer:
    def __init__(self, engine: Engine, index: VideoIndex) -> None:
        self.engine = engine
        self.planner = Planner(engine, index)

    def run(self, questions: Sequence[Question]) -> Generator[Findings | Failure]:
        """Yield each question's outcome, in order."""
        return run_grouped(questions, _videos_key, self._run_in_order)

    def stream(self, question: Question) -> Generator[str | Findings]:
        """Yield the answer so far as it grows, and the findings last."""
        with ExitStack() as stack:
            (plan,), _ = self._plan([question], stack)
            if isinstance(plan, Failure):
                raise plan.error
            if isinstance(plan, Findings):
                yield plan
                return
            for update in stack.enter_context(closing(self.engine.stream(plan.request))):
                yield update if isinstance(update, str) else plan.findings(update)

    def _run_in_order(self, questions: Sequence[Question]) -> Generator[Findings | Failure]:
        groups = (list(group) for _, group in groupby(questions, _videos_key))
        while True:
            with ExitStack() as stack:
                plans = self._plan_some(groups, stack)
                if not plans:
                    return
                requests = [plan.request for plan in plans if isinstance(plan, Plan)]
                outcomes = stack.enter_context(closing(self.engine.run(requests)))
                for plan in plans:
                    if not isinstance(plan, Plan):
                        yield plan
                        continue
                    outcome = next(outcomes)
                    yield outcome if isinstance(outcome, Failure) else plan.findings(outcome)

    def _plan_some(self, groups: Iterator[list[Question]], stack: ExitStack) -> list[Plan | Findings | Failure]:
        plans = []
        open_videos = 0
        for count, group in enumerate(groups, 1):
            group_plans, stays_open = self._plan(group, stack)
            plans += group_plans
            open_videos += stays_open
            if count == VIDEOS_PER_RUN or open_videos == OPEN_VIDEOS_PER_RUN:
                break
        return plans

    def _plan(self, questions: Sequence[Question], stack: ExitStack) -> tuple[list[Plan | Findings | Failure], bool]:
        """Plans for questions on the same videos, and whether those were left open in `stack` for the engine."""
        stretches = questions[0].request.videos
        with ExitStack() as files:
            try:
                sources = [files.enter_context(open_source(it.video, it.frame_rate)) for it in stretches]
            except REQUEST_ERRORS as error:
                return [Failure(error)] * len(questions), False
            plans = [self._plan_one(question, sources) for question in questions]
            asked = [video.video for plan in plans if isinstance(plan, Plan) for video in plan.request.videos]
            opened_here = [source for source, it in zip(sources, stretches, strict=True) if source is not it.video]
            stays_open = any(video is source for video in asked for source in opened_here)
            if stays_open:
                stack.enter_context(files.pop_all())
        return plans, stays_open

    def _plan_one(self, question: Question, sources: Sequence[OpenedSource]) -> Plan | Findings | Failure:
        # Otherwise the engine opens a video again, on one of its own threads.
        stretches = []
        for stretch, source in zip(question.request.videos, sources, strict=True):
            stretches.append(replace(stretch, video=source) if _is_costly_to_open(source) else stretch)

        listener = question.request.listener
        if is_stopped(listener):
            return Failure(Cancelled())
        # The planner may ask the model questions of its own, whose answers are not for the listener.
        request = replace(about(question.request, *stretches), listener=None)
        try:
            with stopping_when(lambda: is_stopped(listener)):
                plan = self.planner.plan(replace(question, request=request), sources)
        except (Cancelled, *REQUEST_ERRORS) as error:
            return Failure(error)
        if isinstance(plan, Findings):
            if isinstance(listener, FindingsListener):
                listener.on_findings(plan)
            return plan
        if isinstance(listener, FindingsListener):
            listener.plan = plan
        return replace(plan, request=replace(plan.request, listener=listener))


def _videos_key(question: Question) -> Hashable:
    """Equal for all windows of the same videos."""
    return tuple((video.source_key, video.frame_rate) for video in question.request.videos)


def _is_costly_to_open(source: OpenedSource) -> bool:
    """Such as a download, or a pipe that can be read only once."""
    return isinstance(source, EncodedVideo) and not (source.status or isinstance(source.file, io.BytesIO))
