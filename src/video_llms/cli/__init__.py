"""The `video-llms` command. Results go to standard output; progress and errors go to standard error."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from . import ask, caption, demo, distill, evaluate, find, index, init, scenes, serve, track, train
from .failures import describe_failure
from .surroundings import offline_if_unreachable, only_our_own_messages


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, without the page of usage that would hide it."""
        self.exit(2, f"{self.prog}: error: {message}. See {self.prog} --help.\n")


def build_parser() -> Parser:
    parser = Parser(
        prog="video-llms",
        description="Ask questions of video, and train small video models.",
        epilog='example: video-llms ask clip.mp4 "Who opens the box?"',
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (ask, find, index, caption, track, demo, serve, evaluate, init, train, distill, scenes):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        with only_our_own_messages(), offline_if_unreachable():
            args.run(args)
            _flush_results()
    except BrokenPipeError:  # as after `| head`
        _discard_results()
        return 1
    except Exception as error:
        message = describe_failure(error)
        if message is None:
            raise
        print("video-llms: error:", message, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _flush_results() -> None:
    """Standard output may be a file on a full disk."""
    try:
        sys.stdout.flush()
    except OSError:
        _discard_results()
        raise


def _discard_results() -> None:
    """Or Python would try to write them again as it exits, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
