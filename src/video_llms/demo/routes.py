"""The addresses that the page calls."""

import secrets
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated
from uuid import UUID, uuid4

from fastapi import APIRouter, Cookie, Depends, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from starlette.requests import ClientDisconnect

from ..media import VideoError, video_duration
from .actions import Actions
from .errors import describe_error
from .examples import EXAMPLES
from .jobs import Job, JobQueue, Kind
from .playback import needs_converting
from .views import SettingsView, VisitView, view_settings, view_visit
from .visits import Page, Visit, Visits

STATIC = Path(__file__).with_name("static")
COOKIE = "video_llms_visitor"
MAX_NAME_CHARACTERS = 255
ABANDONED = "The upload was abandoned."
# Never a type that a browser would run. An upload has no suffix, whatever it holds.
MEDIA_TYPES = {
    "": "video/mp4",
    ".mp4": "video/mp4",
    ".png": "image/png",
    ".json": "application/json",
    ".vtt": "text/vtt",
    ".srt": "application/x-subrip",
}

type Owner = Annotated[str | None, Cookie(alias=COOKIE)]


@dataclass(frozen=True)
class Demo:
    """All that the routes work on.

    Attributes:
        examples: The folder of the example clips.
    """

    actions: Actions
    visits: Visits
    model_queue: JobQueue
    conversion_queue: JobQueue
    examples: Path
    max_upload_mb: int


@dataclass(frozen=True)
class JobRequest:
    """
    Attributes:
        visit_id: Which video the visitor was looking at.
    """

    visit_id: str
    kind: Kind
    text: str


async def this_page(page_id: UUID, owner: Owner = None) -> Page:
    if not owner:
        raise HTTPException(403, "The demo needs a cookie, to keep your video private. Allow it, and reload the page.")
    return Page(owner, page_id.hex)


type ThisPage = Annotated[Page, Depends(this_page)]


def make_router(demo: Demo) -> APIRouter:
    """The routes that change a visit's jobs are `async`, so they all run on one thread and need no lock."""
    router = APIRouter()
    max_upload_bytes = demo.max_upload_mb * 2**20

    @router.get("/")
    async def index(owner: Owner = None) -> FileResponse:
        response = FileResponse(STATIC / "index.html")
        # With "strict", following a link here would get a new secret, and the browser's other pages would lose theirs.
        response.set_cookie(COOKIE, owner or secrets.token_hex(16), httponly=True, samesite="lax")
        return response

    @router.get("/api/settings")
    async def settings() -> SettingsView:
        return view_settings(demo.actions, demo.max_upload_mb)

    @router.get("/api/pages/{page_id}")
    async def current_visit(page: ThisPage) -> VisitView | None:
        visit = demo.visits.of(page)
        return view_visit(visit) if visit else None

    @router.put("/api/pages/{page_id}/video", max_body_size=max_upload_bytes)
    async def upload(
        page: ThisPage, name: Annotated[str, Query(max_length=MAX_NAME_CHARACTERS)], request: Request
    ) -> str:
        with demo.visits.arriving(page, name) as visit:
            await _receive(request, visit)
            return await _begin(demo, visit, request)

    @router.put("/api/pages/{page_id}/example")
    async def choose_example(page: ThisPage, name: str, request: Request) -> str:
        clip = next((clip for clip in EXAMPLES if clip.name == name), None)
        if clip is None:
            raise HTTPException(404, "There is no such example.")
        with demo.visits.arriving(page, clip.video_name) as visit:
            shutil.copyfile(demo.examples / clip.video_name, visit.video)
            return await _begin(demo, visit, request)

    @router.put("/api/pages/{page_id}/jobs/{job_id}")
    async def start_job(page: ThisPage, job_id: UUID, wanted: JobRequest) -> None:
        visit = demo.visits.of(page)
        if visit is None or visit.id != wanted.visit_id:
            raise HTTPException(409, "That video is no longer here. Upload it again.")
        # After a lost connection the page sends its request again, and it must not run twice.
        if not visit.find_job(job_id.hex):
            _start(demo, visit, Job(job_id.hex, wanted.kind, wanted.text))

    @router.post("/api/pages/{page_id}/jobs/{job_id}/stop")
    async def stop_job(page: ThisPage, job_id: UUID) -> None:
        visit = demo.visits.of(page)
        if visit and (job := visit.find_job(job_id.hex)):
            job.stop()

    @router.delete("/api/pages/{page_id}/conversation")
    async def clear_conversation(page: ThisPage) -> None:
        if visit := demo.visits.of(page):
            visit.remove_jobs(Kind.ASK)

    @router.post("/api/pages/{page_id}/close")
    def close(page: ThisPage) -> None:
        demo.visits.end(page)

    @router.get("/media/{visit_id}/{name}")
    def media(visit_id: str, name: str, owner: Owner = None) -> FileResponse:
        path = demo.visits.find_file(owner or "", visit_id, name)
        if path is None:
            raise HTTPException(404)
        return FileResponse(path, media_type=MEDIA_TYPES[path.suffix])

    return router


async def _receive(request: Request, visit: Visit) -> None:
    try:
        with visit.video.open("wb") as file:
            async for chunk in request.stream():
                await run_in_threadpool(file.write, chunk)
    except ClientDisconnect:
        raise HTTPException(400, ABANDONED) from None
    except OSError as error:
        raise HTTPException(507, f"{visit.name}: could not be saved ({error.strerror}).") from None


async def _begin(demo: Demo, visit: Visit, request: Request) -> str:
    """If the file is a video, it replaces the page's last one. Returns the visit's id."""
    try:
        visit.duration = await run_in_threadpool(video_duration, visit.video)
        must_convert = await run_in_threadpool(needs_converting, visit.video)
    except VideoError as error:
        raise HTTPException(422, describe_error(error, visit.video, visit.name)) from None
    # The page may have closed by now, or have moved on to another video.
    if await request.is_disconnected():
        raise HTTPException(400, ABANDONED)

    if must_convert:
        _start(demo, visit, Job(uuid4().hex, Kind.CONVERT))
    else:
        visit.player_url = visit.url(visit.video)
    await run_in_threadpool(demo.visits.begin, visit)
    return visit.id


def _start(demo: Demo, visit: Visit, job: Job) -> None:
    try:
        visit.add_job(job)
    except ValueError as error:
        raise HTTPException(429, str(error)) from None
    try:
        demo.actions.check(visit, job)
    except ValueError as error:
        job.fail(error)
        return
    queue = demo.conversion_queue if job.kind is Kind.CONVERT else demo.model_queue
    queue.add(job, partial(demo.actions.run, visit))
