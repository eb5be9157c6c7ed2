"""A video's sound."""

from dataclasses import dataclass

import torch
from torch.nn import functional as F

from .clip import Clip, VideoError
from .ffmpeg import require_torchcodec
from .sources import EncodedVideo, VideoSource, open_source
from .streams import open_streams, playback_origin

SAMPLE_RATE = 16_000
MAX_SECONDS = 4 * 3600  # a gigabyte at 16 kHz


@dataclass(frozen=True)
class SoundTrack:
    """`origin` is the start of playback on the file's clock. `end` counts from there."""

    origin: float
    end: float


def find_sound(video: EncodedVideo | Clip) -> SoundTrack | None:
    def probe(video: EncodedVideo) -> SoundTrack | None:
        with open_streams(video) as container:
            if not (stream := container.streams.best("audio")):
                return None
            origin = playback_origin(container)
            if stream.duration:
                return SoundTrack(
                    origin, float(((stream.start_time or 0) + stream.duration) * stream.time_base) - origin
                )
            # Matroska, and anything recorded live, states no length for a stream.
            ends = (it.pts + (it.duration or 0) for it in container.demux(stream) if it.pts is not None)
            return SoundTrack(origin, float(max(ends, default=0) * stream.time_base) - origin)

    return None if isinstance(video, Clip) else video.once(probe)


def load_audio(
    source: VideoSource, sample_rate: int = SAMPLE_RATE, start: float | None = None, end: float | None = None
) -> torch.Tensor:
    """Mono samples from `start` to `end` seconds of playback, or until the sound ends. Empty if there is none."""
    with open_source(source) as video:
        track, start = find_sound(video), start or 0.0
        if isinstance(video, Clip) or track is None or start >= min(end or track.end, track.end):
            return torch.empty(0)
        end = min(end or track.end, track.end)
        if end - start > MAX_SECONDS:
            raise VideoError(f"{video.name}: over {MAX_SECONDS // 3600} hours of sound; set start and end")
        video.file.seek(0)
        try:
            decoder = require_torchcodec().decoders.AudioDecoder(video.file, sample_rate=sample_rate, num_channels=1)
            samples = decoder.get_samples_played_in_range(track.origin + start, track.origin + end)
        except (RuntimeError, ValueError) as error:
            if "No audio frames were decoded" in str(error):  # the sound starts later, or has a gap
                return torch.empty(0)
            raise VideoError(f"{video.name}: the sound is damaged ({str(error).rpartition(': ')[2]})") from None
    lead = round((samples.pts_seconds - track.origin - start) * sample_rate)
    return F.pad(samples.data[0], (max(lead, 0), 0))
