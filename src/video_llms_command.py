"""The `video-llms` script. It stands outside the package, so as to act before that is imported."""

import atexit
import gc
import importlib.util
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress


def main() -> int:
    exit_code = 1  # unless the command returns one

    def exit_at_once() -> None:
        """Skip the interpreter's teardown, which takes over a second to free what the imports made."""
        for stream in (sys.stdout, sys.stderr):
            with suppress(BrokenPipeError):  # as after `| head`
                stream.flush()
        os._exit(exit_code)

    # Exit handlers run last in, first out, so every library still cleans up before this one.
    atexit.register(exit_at_once)

    try:
        run_command = _import_command()
        exit_code = run_command()
    except SystemExit as request:  # argparse, after --help or a bad argument
        exit_code = int(request.code or 0)
    return exit_code


def _import_command() -> Callable[[], int]:
    """Check the arguments, and only then import the package, which takes seconds."""
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C with no traceback
    # Imports make many objects that live to the end. The collector need not scan them, now or later.
    gc.disable()

    # The package's `__init__` imports torch and transformers, to register the models. So the package is created empty,
    # which is enough to import its command line, and its `__init__` runs once the arguments have proved good.
    spec = importlib.util.find_spec("video_llms")
    assert spec is not None and spec.loader is not None
    package = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = package
    from video_llms import cli

    cli.build_parser().parse_args()
    spec.loader.exec_module(package)

    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, handler)
    return cli.main
