"""How the libraries behave while a command runs."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transformers
from huggingface_hub import constants, get_session
from huggingface_hub import logging as hub_logging
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.utils import enable_progress_bars

from ..feedback import VideoWarning

HUB_TIMEOUT = 10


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
    """Other libraries' notices are meant for programmers. Their download bars stay, on a terminal."""
    os.environ.setdefault("DATASETS_VERBOSITY", "error")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    hub_logging.set_verbosity_error()
    if sys.stderr.isatty():
        enable_progress_bars()
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning  # type: ignore[assignment]
        yield


def _show_warning(message: Warning | str, category: type[Warning], *_: object) -> None:
    if issubclass(category, VideoWarning):
        print(f"video-llms: warning: {message}", file=sys.stderr)
