"""Start and stop the server."""

import ipaddress
import os
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

lazy import uvicorn

from ..pipelines import VideoQuestionAnsweringPipeline
from ..pipelines.remote import KEY_VARIABLE
from .settings import ServerSettings

# Every command imports this package, and only one needs FastAPI.
lazy from .app import Api, create_app
lazy from .scheduler import Scheduler
lazy from .store import VideoStore

SHUTDOWN_SECONDS = 3  # for clients to take their last replies


def bind(settings: ServerSettings) -> socket.socket:
    """Take the address, but do not listen yet. A fault in it then shows before a model is loaded."""
    place = f"{settings.host}:{settings.port}"
    try:
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise OSError(f"Cannot listen on {place}: {error.strerror}.") from None
    # `localhost` may have an address of each kind, and more clients try IPv4.
    family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not (settings.api_key or ipaddress.ip_address(address[0]).is_loopback):
        raise ValueError(f"Other machines can reach {settings.host}, so the server needs a key. Set ${KEY_VARIABLE}.")

    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        if os.name == "posix":  # a restart need not wait for the last run's connections to time out
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise OSError(f"Cannot listen on {place}: {error.strerror}.") from None
    return listener


@contextmanager
def serve(qa: VideoQuestionAnsweringPipeline, settings: ServerSettings | None = None) -> Iterator[str]:
    """Serve a question-answering pipeline from a thread, and give the base URL for an OpenAI client.

    On leaving the block, the server stops and every upload is deleted. Do not call `qa` yourself meanwhile.

    Args:
        settings: By default, port 8000 on loopback, with no key.
    """
    settings = settings or ServerSettings()
    with ExitStack() as stack:
        listener = stack.enter_context(bind(settings))
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="video-llms-serve-"))
        scheduler = Scheduler(qa, settings.batch_size)
        stack.callback(scheduler.join)
        stack.callback(scheduler.close)

        app = create_app(Api(qa, scheduler, VideoStore(Path(folder), settings), settings))
        config = uvicorn.Config(
            app, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=SHUTDOWN_SECONDS
        )
        server = uvicorn.Server(config)
        # From here on, a client that connects is kept waiting until the thread is ready.
        listener.listen()
        thread = threading.Thread(target=server.run, args=[[listener]], name="video-llms-http", daemon=True)
        thread.start()
        try:
            yield _base_url(listener)
        finally:
            scheduler.close()  # first, so that each client is told why
            server.should_exit = True
            thread.join()


def _base_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"
