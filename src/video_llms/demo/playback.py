"""Whether a browser's player shows a file as the model reads it."""

from pathlib import Path
from typing import Any

from ..media import EncodedVideo, open_source, plays_in_browser
from ..media.joins import split_recordings
from ..media.streams import open_streams, playback_origin

BROWSER_SOUND_CODECS = ("aac", "mp3", "opus", "vorbis", "flac")
# Many encoders start the picture a frame or two after zero.
MAX_CLOCK_OFFSET_SECONDS = 0.1


def needs_converting(path: Path) -> bool:
    with open_source(path) as video:
        if not isinstance(video, EncodedVideo) or not plays_in_browser(video):
            return True
        # A browser keeps to the file's own clock, while our times count from the first frame.
        if playback_origin(video) > MAX_CLOCK_OFFSET_SECONDS:
            return True
        # Of files that were joined end to end, a browser plays only the first.
        if len(split_recordings(video)) > 1:
            return True
        with open_streams(video) as container:
            # A live recording does not state its length, so a player cannot show where in it a moment lies.
            return container.duration is None or not _browser_plays_sound(container)


def _browser_plays_sound(container: Any) -> bool:
    """A browser plays a file whose sound it cannot decode, in silence and with no error."""
    sound = container.streams.best("audio")
    if sound is None or sound.codec_context is None:
        return True  # converting would give no sound either
    return sound.codec_context.codec.canonical_name in BROWSER_SOUND_CODECS
