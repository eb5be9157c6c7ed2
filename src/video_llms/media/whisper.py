"""Speech recognition, run once for each stretch of a video and kept on disk."""

import json
import math
from pathlib import Path

import xxhash
from huggingface_hub import cached_assets_path

from ..feedback import progress
from ..files import written_whole
from .audio import SAMPLE_RATE, load_audio
from .recognition import quietest_sample, transcribe
from .sound import sound_end
from .sources import EncodedVideo, fingerprint
from .subtitles import Cue

DEFAULT_SPEECH_MODEL = "openai/whisper-base"
BLOCK_SECONDS = 300  # sound is transcribed and cached in blocks of this length
PAUSE_SEARCH_SECONDS = 3  # a block ends at the quietest moment in this much time after its nominal end
CACHE_VERSION = 3  # raise it when a file's sound is read differently, so that old transcripts are not reused


def recognise_speech(video: EncodedVideo, start: float, end: float, model: str) -> list[Cue]:
    """The speech in the blocks that overlap `start` to `end`. Memory does not grow with the video's length."""
    last = sound_end(video)
    if last is None:
        return []
    first = int(max(start - PAUSE_SEARCH_SECONDS, 0) // BLOCK_SECONDS)
    stop = math.ceil(min(end, last) / BLOCK_SECONDS)
    cues = []
    for block in progress(range(first, stop), "Listening", "block"):
        cues += _block_cues(video, block, model)
    return cues


def forget_speech(video: EncodedVideo, model: str = DEFAULT_SPEECH_MODEL) -> None:
    """Delete what `recognise_speech` has kept on disk for this video."""
    for block in range(math.ceil((sound_end(video) or 0) / BLOCK_SECONDS)):
        _cache_path(video, block, model).unlink(missing_ok=True)


def _cache_path(video: EncodedVideo, block: int, model: str) -> Path:
    name = xxhash.xxh3_128_hexdigest(f"{fingerprint(video)} {model} {BLOCK_SECONDS} {block} {CACHE_VERSION}".encode())
    return cached_assets_path("video-llms", subfolder="transcripts") / f"{name}.json"


def _block_cues(video: EncodedVideo, block: int, model: str) -> list[Cue]:
    path = _cache_path(video, block, model)
    if not path.exists():
        start = _pause_after(video, block * BLOCK_SECONDS)
        end = _pause_after(video, (block + 1) * BLOCK_SECONDS)
        cues = transcribe(load_audio(video, SAMPLE_RATE, start, end), model)
        with written_whole(path) as partial:
            partial.write_text(json.dumps([(start + cue.start, start + cue.end, cue.text) for cue in cues]))
    return [Cue(*cue) for cue in json.loads(path.read_text())]


def _pause_after(video: EncodedVideo, seconds: float) -> float:
    """The quietest moment soon after this time, so that a block does not end in the middle of a word."""
    if not seconds:
        return 0.0
    samples = load_audio(video, SAMPLE_RATE, seconds, seconds + PAUSE_SEARCH_SECONDS)
    return seconds + quietest_sample(samples) / SAMPLE_RATE
