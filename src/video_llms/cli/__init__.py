"""The `video-llms` command. Results go to standard output; progress and errors go to standard error."""

import argparse
import sys
import warnings
from collections.abc import Sequence

import transformers
from safetensors import SafetensorError

from . import ask, caption, distill, evaluate, init, scenes, track, train


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="video-llms", description="Ask questions of video, and train small video models."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (ask, caption, track, evaluate, init, train, distill, scenes):
        module.add_commands(commands)
    args = parser.parse_args(argv)

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"video-llms: warning: {message}", file=sys.stderr)
            args.run(args)
    except (ValueError, OSError, ImportError, SafetensorError) as error:
        print(f"video-llms: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
