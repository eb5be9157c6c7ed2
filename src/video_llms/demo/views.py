"""What the server tells the page, as JSON."""

import time
from dataclasses import dataclass

from .actions import Actions
from .errors import describe_error
from .examples import EXAMPLES
from .jobs import Job, Kind, State, Step
from .results import Result
from .visits import Visit


@dataclass(frozen=True)
class ExampleView:
    name: str
    title: str
    video_name: str
    poster_url: str
    suggestions: dict[Kind, tuple[str, ...]]


@dataclass(frozen=True)
class SettingsView:
    model_name: str
    max_upload_mb: int
    can_converse: bool
    can_explain: bool
    examples: list[ExampleView]


@dataclass(frozen=True)
class JobView:
    """
    Attributes:
        seconds: How long it has been running. None while it waits, and once it has ended.
    """

    id: str
    kind: Kind
    text: str
    state: State
    seconds: int | None
    steps: list[Step]
    result: Result
    error: str | None


@dataclass(frozen=True)
class VisitView:
    id: str
    name: str
    player_url: str | None
    jobs: list[JobView]


def view_settings(actions: Actions, max_upload_mb: int) -> SettingsView:
    examples = []
    for clip in EXAMPLES:
        poster_url = f"/examples/{clip.poster_name}"
        examples.append(ExampleView(clip.name, clip.title, clip.video_name, poster_url, dict(clip.suggestions)))
    return SettingsView(actions.model_name, max_upload_mb, actions.can_converse, actions.can_explain, examples)


def view_visit(visit: Visit) -> VisitView:
    # The jobs are read first, so that a conversion that is seen to be done always comes with its player.
    jobs = [_view_job(job, visit) for job in visit.jobs]
    return VisitView(visit.id, visit.name, visit.player_url, jobs)


def _view_job(job: Job, visit: Visit) -> JobView:
    # Likewise, the state is read before the result.
    state = job.state
    seconds = None
    if state is State.RUNNING and job.started_at is not None:
        seconds = int(time.monotonic() - job.started_at)
    error = describe_error(job.error, visit.video, visit.name) if job.error else None
    return JobView(job.id, job.kind, job.text, state, seconds, list(job.steps), job.result, error)
