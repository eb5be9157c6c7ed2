"""Read frames with their timestamps, sound and speech from any source of video, and write videos."""

from .audio import SAMPLE_RATE, load_audio
from .changes import load_changes
from .clip import Clip, Timeline, VideoError
from .drawing import Track, draw_tracks
from .encoding import encode_video
from .images import ImageFiles
from .masks import decode_mask
from .reader import FrameTransform, Video, clear_cache, load_video, open_video, sample_frames, video_duration
from .sampling import evenly_spaced
from .sources import EncodedVideo, OpenedSource, VideoSource, fingerprint, is_frame, open_source
from .stills import is_frame_folder
from .streams import plays_in_browser
from .subtitles import Cue, format_captions, format_subtitles, read_subtitles
from .transcripts import cues_between, load_transcript
from .writer import write_video

__all__ = [
    "SAMPLE_RATE",
    "Clip",
    "Cue",
    "EncodedVideo",
    "FrameTransform",
    "ImageFiles",
    "OpenedSource",
    "Timeline",
    "Track",
    "Video",
    "VideoError",
    "VideoSource",
    "clear_cache",
    "cues_between",
    "decode_mask",
    "draw_tracks",
    "encode_video",
    "evenly_spaced",
    "fingerprint",
    "format_captions",
    "format_subtitles",
    "is_frame",
    "is_frame_folder",
    "load_audio",
    "load_changes",
    "load_transcript",
    "load_video",
    "open_source",
    "open_video",
    "plays_in_browser",
    "read_subtitles",
    "sample_frames",
    "video_duration",
    "write_video",
]
