"""VALOR's frames, sound and text."""

import json
import warnings
from functools import lru_cache
from typing import Any

import torch
from torch.nn import functional as F
from transformers import ASTFeatureExtractor, PreTrainedTokenizerBase, WhisperFeatureExtractor
from transformers.processing_utils import VideosKwargs

from ...media import VideoSource, load_audio, open_source
from ..encoder_decoder_processing import EncoderDecoderProcessor
from ..processing import ReadingVideoProcessor

AST_FRAME_SECONDS = 0.01
AST_WINDOW_SECONDS = 0.025  # a shorter sound would give no frame at all


class ValorVideosKwargs(VideosKwargs, total=False):  # type: ignore[call-arg]
    num_audio_clips: int
    audio_settings: Any
    pad_waveform: bool


class ValorVideoProcessor(ReadingVideoProcessor):
    """
    Args:
        num_frames: Frames in a clip, spread evenly over the video.
        num_audio_clips: Stretches of sound, one from the middle of each equal part, as long as the encoder takes.
        audio_settings: The audio encoder's feature extractor, as a dict.
        pad_waveform: Fill a short sound with silence, as checkpoints of format 1 were trained. Otherwise the feature
            extractor pads as its encoder was pretrained, which for an AST is with zeros in the spectrogram.
    """

    valid_kwargs = ValorVideosKwargs
    model_input_names = ["pixel_values_videos", "audio_values", "audio_mask"]
    num_audio_clips = 1
    audio_settings: Any = {"feature_extractor_type": "ASTFeatureExtractor"}
    pad_waveform = True

    def process(self, video: VideoSource, train: bool = False, **sampling: Any) -> dict[str, Any]:
        extractor = _extractor(json.dumps(self.audio_settings))
        seconds = getattr(extractor, "chunk_length", None) or extractor.max_length * AST_FRAME_SECONDS
        with open_source(video) as opened:
            clip = self.read(opened, **sampling)
            start = sampling.get("start") or 0
            end = min(sampling.get("end") or clip.duration, clip.duration)
            part = (end - start) / self.num_audio_clips
            starts = [start + index * part + max(part - seconds, 0) / 2 for index in range(self.num_audio_clips)]
            sounds = [
                load_audio(opened, extractor.sampling_rate, begin, begin + min(part, seconds)) for begin in starts
            ]

        shortest = round((seconds if self.pad_waveform else AST_WINDOW_SECONDS) * extractor.sampling_rate)
        longest = round(seconds * extractor.sampling_rate)
        padded = [F.pad(sound[:longest], (0, max(shortest - len(sound), 0))).numpy() for sound in sounds]
        spectrograms = extractor(padded, sampling_rate=extractor.sampling_rate, return_tensors="pt")
        return {
            "pixel_values_videos": self.to_pixel_values(clip.frames),
            "audio_values": spectrograms[extractor.model_input_names[0]],
            "audio_mask": torch.tensor([bool(sound.any()) for sound in sounds]),
        }


class ValorProcessor(EncoderDecoderProcessor):
    """
    Args:
        max_length: The most tokens in a question or an answer. Longer ones are refused, never cut.
    """

    def __init__(
        self,
        video_processor: ValorVideoProcessor,
        tokenizer: PreTrainedTokenizerBase,
        max_length: int = 256,
        **kwargs: Any,
    ) -> None:
        self.max_length = max_length
        super().__init__(video_processor, tokenizer, **kwargs)


@lru_cache(maxsize=4)
def _extractor(settings: str) -> Any:
    options = json.loads(settings)
    classes = {"ASTFeatureExtractor": ASTFeatureExtractor, "WhisperFeatureExtractor": WhisperFeatureExtractor}
    with warnings.catch_warnings(action="ignore"):  # AST's own 128 bands include an empty one, which it warns of
        return classes[options.pop("feature_extractor_type")](**options)
