"""How the libraries behave while a command runs."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

lazy import transformers
lazy from huggingface_hub import constants, get_session
lazy from huggingface_hub import logging as hub_logging
lazy from huggingface_hub.errors import OfflineModeIsEnabled
lazy from huggingface_hub.utils import enable_progress_bars

from ..feedback import VideoWarning

HUB_TIMEOUT = 10
VERBOSITY_VARIABLE = "VIDEO_LLMS_VERBOSITY"
VERBOSITIES = ("error", "warning", "info", "debug")

# The standard library's name for the logger of Python warnings.
warnings_logger = logging.getLogger("py.warnings")


@contextmanager
def offline_if_unreachable() -> Iterator[None]:
    """With no network, the Hub's client retries each file for 20 s. This tries once, when it is first used."""
    session, was_offline = get_session(), constants.HF_HUB_OFFLINE
    tried = False

    def try_once(_: Any) -> None:
        nonlocal tried
        if not tried:
            tried = True
            try:
                session.head(constants.ENDPOINT, timeout=HUB_TIMEOUT, follow_redirects=False)
            except Exception as error:  # any status counts as an answer, so this is a failure to connect
                constants.HF_HUB_OFFLINE = True
                raise OfflineModeIsEnabled(f"{constants.ENDPOINT} cannot be reached ({error}).") from None

    session.event_hooks["request"].append(try_once)
    try:
        yield
    finally:
        session.event_hooks["request"].remove(try_once)
        constants.HF_HUB_OFFLINE = was_offline


@contextmanager
def only_our_own_messages() -> Iterator[None]:
    """Print our own warnings, and log those of other libraries, which are meant for programmers.

    The log shows only errors unless `VIDEO_LLMS_VERBOSITY` says otherwise. Download bars stay, on a terminal.
    """
    verbosity = os.environ.get(VERBOSITY_VARIABLE, "").lower() or "error"
    if verbosity not in VERBOSITIES:
        raise ValueError(f"{VERBOSITY_VARIABLE} must be one of {', '.join(VERBOSITIES)}, got {verbosity!r}.")
    level = logging.getLevelNamesMapping()[verbosity.upper()]
    warnings_logger.setLevel(level)
    transformers.logging.set_verbosity(level)
    hub_logging.set_verbosity(level)
    os.environ.setdefault("DATASETS_VERBOSITY", verbosity)  # datasets is imported later, if at all

    transformers.logging.disable_progress_bar()
    if sys.stderr.isatty():
        enable_progress_bars()
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning  # type: ignore[assignment]
        yield


def _show_warning(message: Warning | str, category: type[Warning], filename: str, line: int, *_: object) -> None:
    if issubclass(category, VideoWarning):
        print(f"video-llms: warning: {message}", file=sys.stderr)
    else:
        warnings_logger.warning("%s:%d: %s: %s", filename, line, category.__name__, message)
