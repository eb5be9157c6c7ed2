"""The `video-llms` script. It stands outside the package, so that Ctrl-C is quiet while that is being imported."""

import signal


def main() -> int:
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    from video_llms.cli import main

    signal.signal(signal.SIGINT, handler)
    return main()
