"""`video-llms demo`."""

import argparse
import signal
import sys
import time
from typing import Any

from ..extras import require
from ..tasks import QA
from .common import add_command, add_model_option, load_pipeline, positive
lazy from ..demo import serve

CACHE_BYTES = 2**30  # several visitors' videos


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "demo", demo, "--model my-model --port 8000")
    add_model_option(parser)
    parser.add_argument("--port", type=positive, help="default: 7860, or the next that is free")
    parser.add_argument("--max-upload", type=positive, default=1024, metavar="MB", help="default: %(default)s")
    parser.add_argument("--share", action="store_true", help="also open it to anyone who has its public Gradio link")


def demo(args: argparse.Namespace) -> None:
    """Ask, search, caption and track in a web page on this machine."""
    # All is checked before the model is downloaded.
    if args.share:
        require("gradio", "demo")
    if (args.port or 0) >= 2**16:
        raise ValueError(f"--port must be below {2**16}.")
    qa = load_pipeline(QA, args.model, "auto", cache_bytes=CACHE_BYTES)
    # However it is stopped, the uploads must go.
    for name in {"SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
        signal.signal(signal.Signals[name], signal.default_int_handler)
    with serve(qa, args.port, args.max_upload, args.share) as url:
        print(url, flush=True)
        print("Open that address in a browser. Ctrl-C stops the demo, and deletes the uploads.", file=sys.stderr)
        while True:
            time.sleep(60)
