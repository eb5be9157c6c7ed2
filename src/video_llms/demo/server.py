"""Serve the page, with every upload inside one temporary folder."""

import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from ..pipelines import VideoQuestionAnsweringPipeline
from ..search import IndexStore, VideoIndex
from .actions import Actions
from .app import HEADERS, make_app
from .examples import EXAMPLES
from .jobs import JobQueue, stoppable_models
from .routes import Demo
from .sharing import public_link
from .visits import Visits

LOOPBACK = "127.0.0.1"
USUAL_PORTS = range(7860, 7960)
CONVERSIONS_AT_ONCE = 4
SECONDS_TO_SHUT_DOWN = 2


@contextmanager
def serve(qa: VideoQuestionAnsweringPipeline, port: int | None, max_upload_mb: int, share: bool) -> Iterator[str]:
    """Gives the page's address. On leaving the block, the server stops and every upload is deleted.

    Args:
        port: With None, 7860 or the next that is free.
        share: Also open a public Gradio link, and give that as the address.
    """
    # The parts close in the opposite order: first the server, then the jobs, and last the folder.
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(port))
        port = listener.getsockname()[1]
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="video-llms-demo-")))
        stack.enter_context(_kept_in(qa.index, folder / "index"))
        stack.enter_context(stoppable_models())
        # Tokenizers are not safe across threads, so the model serves one job at a time.
        model_queue = stack.enter_context(closing(JobQueue(at_once=1)))
        conversion_queue = stack.enter_context(closing(JobQueue(CONVERSIONS_AT_ONCE)))
        visits = stack.enter_context(closing(Visits(folder / "visits", qa.index.store)))

        examples = folder / "examples"
        examples.mkdir()
        for clip in EXAMPLES:
            clip.write(examples)

        demo = Demo(Actions(qa), visits, model_queue, conversion_queue, examples, max_upload_mb)
        # Otherwise any web site could reach the demo, by pointing a name of its own at this machine.
        allowed_hosts = ["*"] if share else [LOOPBACK, "localhost"]
        stack.enter_context(_running(make_app(demo, allowed_hosts), listener))
        link = stack.enter_context(public_link(LOOPBACK, port)) if share else None
        yield link or f"http://{LOOPBACK}:{port}/"


def _listen(port: int | None) -> socket.socket:
    for candidate in USUAL_PORTS if port is None else [port]:
        try:
            return socket.create_server((LOOPBACK, candidate))
        except OSError as error:
            cause = error.strerror
    raise OSError(f"Port {candidate} cannot be used: {cause}. Choose another.")


@contextmanager
def _kept_in(index: VideoIndex, folder: Path) -> Iterator[None]:
    """The usual index lasts, and would keep what visitors' videos show and say."""
    usual_store = index.store
    index.store = IndexStore(folder)
    try:
        yield
    finally:
        index.store = usual_store
        index.clear_cache()


@contextmanager
def _running(app: FastAPI, listener: socket.socket) -> Iterator[None]:
    """The socket is listening already, so a request that comes before the server has started just waits."""
    config = uvicorn.Config(
        app, headers=HEADERS, log_config=None, access_log=False, timeout_graceful_shutdown=SECONDS_TO_SHUT_DOWN
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        # A paused player or a slow upload keeps its connection open, and the server would wait for it.
        for connection in list(server.server_state.connections):
            connection.loop.call_soon_threadsafe(connection.transport.abort)
        thread.join()
