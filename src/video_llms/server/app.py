"""The routes."""

import asyncio
import codecs
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..endpoint import SERVED_FIELD, ServedModel
from ..inference import answering_parts
from ..inference.backends.served import UPLOAD_IS_GONE
from ..media.sources import CHUNK_BYTES
from ..pipelines import VideoQuestionAnsweringPipeline
from .errors import ApiError, field_error, respond_to_error
from .guard import FILES_PATH, HEALTH_PATH, Guard
from .jobs import Job
from .protocol import ChatRequest, parse_chat_request
from .questions import Conversation
from .replies import Reply
from .scheduler import Scheduler
from .settings import ServerSettings
from .store import VideoStore
from .videos import VideoFinder

RETRY_SECONDS = 1


class Api:
    """The handlers. They run on the event loop, so slow work goes to other threads."""

    def __init__(
        self, qa: VideoQuestionAnsweringPipeline, scheduler: Scheduler, store: VideoStore, settings: ServerSettings
    ) -> None:
        self.scheduler = scheduler
        self.store = store
        self.settings = settings
        self.finder = VideoFinder(store, settings)
        self.given_name = settings.name or qa.model.name_or_path or "model"
        self.name = _public_name(self.given_name)
        self.served = _describe(qa, settings)
        self.started = int(time.time())
        self.num_in_progress = 0

    async def health(self) -> dict[str, Any]:
        return {"status": "ok", "in_progress": self.num_in_progress, "waiting": self.scheduler.num_waiting}

    async def list_models(self) -> dict[str, Any]:
        return {"object": "list", "data": [await self.get_model(self.name)]}

    async def get_model(self, name: str) -> dict[str, Any]:
        self._check_model(name)
        entry = {"id": self.name, "object": "model", "created": self.started, "owned_by": "video-llms"}
        return entry | {SERVED_FIELD: asdict(self.served)}

    async def upload(self, request: Request) -> dict[str, Any]:
        with self._place_in_queue():
            async with request.form(max_files=1, max_fields=8) as form:
                file = form.get("file")
                if not isinstance(file, UploadFile):
                    raise field_error("file", "send the video in this field of a multipart form.")
                chunks = iter(partial(file.file.read, CHUNK_BYTES), b"")
                file_id = await run_in_threadpool(self.store.add_upload, chunks)
        return {
            "id": file_id,
            "object": "file",
            "bytes": file.size,
            "created_at": int(time.time()),
            "filename": file.filename,
            "purpose": "user_data",
            "status": "processed",
        }

    async def delete_upload(self, file_id: str) -> dict[str, Any]:
        if not self.store.delete_upload(file_id):
            raise field_error("file_id", "the server does not have that upload.", 404, UPLOAD_IS_GONE)
        return {"id": file_id, "object": "file", "deleted": True}

    async def new_job(self) -> AsyncIterator[Job]:
        """FastAPI ends this once the response has been sent, or has broken off."""
        job = Job()
        with self._place_in_queue():
            self.scheduler.expect(job)
            try:
                yield job
            finally:
                self.scheduler.withdraw(job)

    async def complete(self, request: Request, job: Job) -> Response:
        chat = await _read_chat(request)
        self._check_model(chat.model)
        job.stops = chat.stop
        job.is_streamed = chat.stream
        reply = Reply(job, self.name, streams_usage=bool(chat.stream_options.include_usage))

        watching = asyncio.create_task(self._withdraw_on_disconnect(request, job))
        try:
            videos = await run_in_threadpool(self.finder.find_all, chat, lambda: job.should_stop)
            self.scheduler.submit(job, Conversation.of(chat, videos))
            del chat  # its data URLs need not stay in memory while it waits
            # A stream also waits for its first text, so that an error before that gets its own status.
            update = await job.next_update()
        finally:
            watching.cancel()

        if job.is_streamed or isinstance(update, str):
            # A streaming response watches the connection by itself. The headers keep a proxy from holding text back.
            headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            return StreamingResponse(reply.events(update), media_type="text/event-stream", headers=headers)
        return JSONResponse(reply.completion(update))

    async def _withdraw_on_disconnect(self, request: Request, job: Job) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        self.scheduler.withdraw(job)

    @contextmanager
    def _place_in_queue(self) -> Iterator[None]:
        """It is taken before the body is read, so the queue's length also bounds the memory."""
        if self.num_in_progress >= self.settings.max_queue:
            message = f"The server is busy: its queue of {self.settings.max_queue:,} is full. Try again soon."
            raise ApiError(message, 429, "queue_full", headers={"Retry-After": str(RETRY_SECONDS)})
        self.num_in_progress += 1
        try:
            yield
        finally:
            self.num_in_progress -= 1

    def _check_model(self, name: str | None) -> None:
        if name and name not in (self.name, self.given_name):
            raise field_error("model", f"the server has only {self.name!r}.", 404, "model_not_found")


def create_app(api: Api) -> FastAPI:
    async def complete(request: Request, job: Annotated[Job, Depends(api.new_job)]) -> Response:
        return await api.complete(request, job)

    # FastAPI's pages of documentation would load scripts from other sites.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.get(HEALTH_PATH)(api.health)
    app.get("/v1/models")(api.list_models)
    app.get("/v1/models/{name:path}")(api.get_model)
    app.post("/v1/chat/completions")(complete)
    app.post(FILES_PATH)(api.upload)
    app.delete(FILES_PATH + "/{file_id}")(api.delete_upload)
    for kind in (ApiError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, respond_to_error)

    app.add_middleware(Guard, settings=api.settings)
    if origins := api.settings.allow_origins:
        # The last to be added runs first. A browser sends no key when it asks whether it may call.
        app.add_middleware(CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"])
    return app


async def _read_chat(request: Request) -> ChatRequest:
    # A web page cannot send this type to another site without asking it first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise ApiError("The request's Content-Type must be application/json.", 415)
    # `request.body()` would keep the bytes until the response ends.
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
    # Some Windows programs start a file with a byte order mark, and `curl` sends it on.
    if body.startswith(codecs.BOM_UTF8):
        del body[: len(codecs.BOM_UTF8)]
    return await run_in_threadpool(parse_chat_request, body)


def _public_name(name_or_path: str) -> str:
    """Clients are not told where the model lies."""
    return Path(os.path.abspath(name_or_path)).name if Path(name_or_path).is_dir() else name_or_path  # noqa: PTH100


def _describe(qa: VideoQuestionAnsweringPipeline, settings: ServerSettings) -> ServedModel:
    _, processor = answering_parts(qa.model, qa.processor)
    return ServedModel(
        caption_prompt=qa.caption_prompt,
        short_answer_prompt=qa.short_answer_prompt,
        is_specialist=qa.engine.is_specialist,
        reads_speech=qa.engine.reads_speech,
        finds_speech=getattr(processor, "use_speech", False),
        max_video_bytes=settings.max_video_bytes,
    )
