"""`video-llms serve`."""

import argparse
import logging
import os
import signal
import sys
import time
from contextlib import suppress
from typing import Any

from ..defaults import KEY_VARIABLE
from ..server import ServerSettings
from ..server.settings import MEGABYTE
from ..tasks import QA
from .common import add_answer_options, add_command, add_index_option, add_model_option, load_pipeline, positive
lazy from ..server import bind, serve

CACHE_MEGABYTES = 1024  # several clients' videos


def add_commands(commands: Any) -> None:
    defaults = ServerSettings  # making an instance would check it, and import torch
    parser = add_command(commands, "serve", serve_model, "--model my-model --port 8000")
    add_model_option(parser)
    parser.add_argument("--name", help="the model's name in the API (default: its Hub id, or its folder's name)")
    parser.add_argument("--host", default=defaults.host, help=f"any but loopback needs a key, in ${KEY_VARIABLE}")
    parser.add_argument("--port", type=int, default=defaults.port, help="0 for any that is free (default: %(default)s)")

    limits = parser.add_argument_group("limits")
    for option, default, metavar, meaning in (
        ("--batch-size", defaults.batch_size, "N", "requests that are answered together"),
        ("--max-queue", defaults.max_queue, "N", "requests in progress; any more get HTTP 429"),
        ("--max-upload", defaults.max_upload, "MB", "the largest video"),
        ("--max-minutes", defaults.max_minutes, "N", "the longest video"),
        ("--cache", CACHE_MEGABYTES, "MB", "memory for encoded videos, kept for follow-up questions"),
    ):
        described = f"{meaning} (default: {default})"
        limits.add_argument(option, type=positive, default=default, metavar=metavar, help=described)

    allowed = parser.add_argument_group("what is allowed (default: none; each may be repeated)")
    for option, metavar, meaning in (
        ("--allow-folder", "FOLDER", "requests may name its files, by file: URLs"),
        ("--allow-url", "URL", "requests may have the server download what lies under it"),
        ("--allow-origin", "ORIGIN", "web pages from it may call the server"),
    ):
        allowed.add_argument(option, action="append", default=[], metavar=metavar, help=meaning)
    add_answer_options(parser)
    add_index_option(parser)


def serve_model(args: argparse.Namespace) -> None:
    """Serve a model with OpenAI's chat completions API."""
    settings = ServerSettings(
        host=args.host,
        port=args.port,
        name=args.name or args.model,
        api_key=os.environ.get(KEY_VARIABLE, "").strip(),
        batch_size=args.batch_size,
        max_queue=args.max_queue,
        max_upload=args.max_upload,
        max_minutes=args.max_minutes,
        allow_folders=args.allow_folder,
        allow_urls=args.allow_url,
        allow_origins=args.allow_origin,
    )
    bind(settings).close()  # a bad address fails before the model is downloaded
    qa = load_pipeline(
        QA,
        args.model,
        args.dtype,
        index=args.index,
        cache_bytes=args.cache * MEGABYTE,
        videos_per_batch=args.batch_size,
        num_frames=args.num_frames,
        max_pixels=args.max_pixels,
        max_new_tokens=args.max_new_tokens,
    )

    _log_to_standard_error()
    # However it is stopped, the uploads must go.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Under `nohup`, a closed terminal is not meant to stop it.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with serve(qa, settings) as url, suppress(KeyboardInterrupt):
        print(url, flush=True)
        print("Give that base URL to an OpenAI client. Ctrl-C stops the server.", file=sys.stderr, flush=True)
        while True:
            time.sleep(60)


def _log_to_standard_error() -> None:
    """A line for each request, and the cause of each failure. Questions and answers are not logged."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    for name in ("uvicorn", "video_llms.server"):
        logging.getLogger(name).addHandler(handler)
    logging.getLogger("uvicorn.access").setLevel(logging.INFO)
