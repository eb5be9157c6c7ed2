"""Serve the page, with every upload inside one temporary folder."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from sys import stderr

import gradio as gr
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from ..pipelines import VideoQuestionAnsweringPipeline
from .actions import Actions
from .page import COOKIE, build_page
from .visits import MEDIA_ROUTE, Visits

LOOPBACK = "127.0.0.1"
# Gradio's own defaults, and its environment variables, would keep or publish more than a visitor expects.
PRIVATE = {"run_history": False, "enable_monitoring": False, "mcp_server": False, "ssr_mode": False, "pwa": False}


@contextmanager
def serve(qa: VideoQuestionAnsweringPipeline, port: int | None, max_upload_mb: int, share: bool) -> Iterator[str]:
    """Gives the page's address. On leaving the block, the server stops and every upload is deleted."""

    def media(request: Request) -> Response:
        path = visits.find(request.cookies.get(COOKIE), **request.path_params)
        if path is None:
            return Response(status_code=404)
        kind = "image/png" if path.suffix == ".png" else "video/mp4"  # never a type that a browser would run
        return FileResponse(path, media_type=kind, headers={"Cache-Control": "no-store"})

    with tempfile.TemporaryDirectory(prefix="video-llms-demo-") as folder:
        os.environ["GRADIO_TEMP_DIR"] = str(Path(folder, "uploads"))
        visits = Visits(Path(folder, "visits"))
        page = build_page(Actions(qa), visits, max_upload_mb)
        # Otherwise any web site could reach the demo, by pointing a name of its own at this machine.
        hosts = Middleware(TrustedHostMiddleware, allowed_hosts=["*"] if share else [LOOPBACK, "localhost"])
        try:
            with redirect_stdout(stderr):
                _, local_url, shared_url = page.launch(
                    server_name=LOOPBACK,
                    server_port=port,
                    share=share,
                    max_file_size=max_upload_mb * 2**20,
                    theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
                    head_paths=Path(__file__).with_name("head.html"),
                    footer_links=[],
                    app_kwargs={"routes": [Route(MEDIA_ROUTE + "/{folder}/{name}", media)], "middleware": [hosts]},
                    prevent_thread_lock=True,
                    quiet=True,
                    **PRIVATE,  # type: ignore[arg-type]
                )
            yield shared_url or local_url
        finally:
            page.close(verbose=False)
