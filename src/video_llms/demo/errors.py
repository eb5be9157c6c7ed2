"""Errors in words for a visitor, who has the page's fields and none of the pipelines' arguments."""

import re
from pathlib import Path

from ..pipelines import VideoQuestionAnsweringPipeline
from ..pipelines.task import SAMPLING_OPTIONS

# Names such as "start" and "system" are ordinary words too, so they count only in the phrase that advises them.
ARGUMENT_NAMES = [name for name in (*SAMPLING_OPTIONS, *VideoQuestionAnsweringPipeline.defaults) if "_" in name]
ADVICE_ON_ARGUMENTS = re.compile(rf"[.;] [^.;]*\b({'|'.join(ARGUMENT_NAMES)}|max_bytes|set start and end)\b[^.;]*")


def describe_error(error: Exception, video: Path, video_name: str) -> str:
    """The visitor's name for the video takes the place of its path on this machine."""
    if not isinstance(error, ValueError | OSError):
        return f"The request failed ({type(error).__name__}). The terminal that runs the demo has the details."
    return ADVICE_ON_ARGUMENTS.sub("", str(error)).replace(str(video), video_name)
