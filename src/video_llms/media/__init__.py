"""Any source of video, as frames with their true times."""

from .clip import Clip, Timeline, VideoError
from .reader import FrameTransform, load_video
from .sampling import evenly_spaced
from .sources import EncodedVideo, VideoSource, fingerprint, is_frame, open_source
from .writer import write_video

__all__ = [
    "Clip",
    "EncodedVideo",
    "FrameTransform",
    "Timeline",
    "VideoError",
    "VideoSource",
    "evenly_spaced",
    "fingerprint",
    "is_frame",
    "load_video",
    "open_source",
    "write_video",
]
