"""The web application: the routes, the page's files, and what holds for every request."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.staticfiles import StaticFiles

from .routes import STATIC, Demo, make_router

MAX_REQUEST_BYTES = 2**20  # for all but an upload
SECONDS_BETWEEN_SWEEPS = 1
HEADERS = [
    # The browser itself then refuses anything from another host, and any script that is not one of our files.
    ("Content-Security-Policy", "default-src 'self'; img-src 'self' data:"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-store"),
]


def make_app(demo: Demo, allowed_hosts: list[str]) -> FastAPI:
    async def end_silent_visits() -> None:
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_SWEEPS)
            await run_in_threadpool(demo.visits.end_silent)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeper = asyncio.create_task(end_silent_visits())
        yield
        sweeper.cancel()

    app = FastAPI(
        lifespan=lifespan,
        max_body_size=MAX_REQUEST_BYTES,
        openapi_url=None,
        # An environment variable could otherwise send a record of each request elsewhere.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=allowed_hosts)
    app.include_router(make_router(demo))
    app.mount("/static", StaticFiles(directory=STATIC))
    app.mount("/examples", StaticFiles(directory=demo.examples))
    return app
