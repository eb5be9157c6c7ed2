"""The `video-llms` script. It stands outside the package, so as to act before that is imported."""

import gc
import signal


def main() -> int:
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C with no traceback
    # Imports make many objects that live to the end. The collector need not scan them, now, later or on exit.
    gc.disable()
    from video_llms.cli import main

    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, handler)
    return main()
