"""Transcribe sound with Whisper, in chunks of up to half a minute. The language is detected for each chunk."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch.nn import functional as F
from transformers import PreTrainedModel, ProcessorMixin
from transformers.modeling_outputs import BaseModelOutput
lazy from transformers import AutoModelForSpeechSeq2Seq, AutoProcessor

from ..hardware import best_device, best_dtype
from .audio import SAMPLE_RATE
from .subtitles import Cue

# These lengths are in samples. Whisper takes 30 s at a time, and drops a sentence that seems cut off. So a chunk ends
# at the quietest moment between the shortest and the longest length.
SHORTEST_CHUNK = 22 * SAMPLE_RATE
LONGEST_CHUNK = 29 * SAMPLE_RATE
SHORTEST_REMAINDER = 2 * SAMPLE_RATE
PAUSE = SAMPLE_RATE // 5

SILENCE = 1e-3  # sound whose peak is below this, -60 dB, is silence
# Whisper writes something for any sound, such as "Thanks for watching!" for an axe, and its no-speech token misses most
# such cases. But on music and noise it cannot settle on a language. So a chunk counts as speech only if its two
# likeliest languages reach this probability together. Two are added up because close languages split their probability.
MIN_LANGUAGE_PROBABILITY = 0.6
# A chunk whose likeliest language has a lower probability than this gets the most common language of its batch.
CONFIDENT_LANGUAGE_PROBABILITY = 0.8
# Nobody says more tokens than this in half a minute, so a longer output is a repetition loop.
MAX_TOKENS = 320


@dataclass(frozen=True, eq=False)
class Chunk:
    """A stretch of sound that Whisper takes at once.

    Attributes:
        start: In seconds, from the start of all the sound.
    """

    start: float
    samples: torch.Tensor

    def after(self, seconds: float) -> Chunk:
        """The remainder from this time on. It is always shorter, so that transcription comes to an end."""
        first = max(round((seconds - self.start) * SAMPLE_RATE), PAUSE)
        return Chunk(self.start + first / SAMPLE_RATE, self.samples[first:])


def transcribe(samples: torch.Tensor, model_name: str) -> list[Cue]:
    """Transcribe some minutes of mono sound at 16 kHz. For silence, the model is not even loaded."""
    cues: list[Cue] = []
    chunks = _split_at_pauses(samples)
    while chunks := [chunk for chunk in chunks if not _is_silent(chunk.samples)]:
        remainders = []
        for chunk, chunk_cues in _transcribe_batch(chunks, model_name).items():
            cues += chunk_cues
            # Whisper may stop early, and then expects to be given the remainder.
            if chunk_cues:
                remainders.append(chunk.after(chunk_cues[-1].end))
        chunks = [remainder for remainder in remainders if len(remainder.samples) > SHORTEST_REMAINDER]
    return sorted(cues)


def _transcribe_batch(chunks: Sequence[Chunk], model_name: str) -> dict[Chunk, list[Cue]]:
    """The chunks that hold speech, with their cues."""
    model, processor = _load(model_name)
    inputs = processor([chunk.samples.numpy() for chunk in chunks], sampling_rate=SAMPLE_RATE, return_tensors="pt")
    features = inputs.input_features.to(model.device, model.dtype)

    # Whisper's first token is either a language, or the no-speech token.
    with torch.no_grad():
        encoder = model.get_encoder()
        encoded = torch.cat([encoder(chunk_features).last_hidden_state for chunk_features in features.split(1)])
        start_ids = torch.full((len(chunks), 1), model.generation_config.decoder_start_token_id, device=model.device)
        logits = model(encoder_outputs=(encoded,), decoder_input_ids=start_ids).logits
        first_token = logits[:, 0].float().softmax(-1)
    has_speech = _speech_probability(model, first_token) >= MIN_LANGUAGE_PROBABILITY
    spoken = has_speech.nonzero()[:, 0].tolist()
    if not spoken:
        return {}

    output = model.generate(
        encoder_outputs=BaseModelOutput(encoded[spoken]),
        attention_mask=torch.ones_like(features[spoken, 0], dtype=torch.long),
        language=_languages(model, first_token[spoken]),
        return_timestamps=True,
        return_segments=True,
        force_unique_generate_call=True,
    )
    cues_by_chunk = {}
    for index, segments in zip(spoken, output["segments"], strict=True):
        cues_by_chunk[chunks[index]] = _cues(chunks[index], segments, processor)
    return cues_by_chunk


def quietest_sample(samples: torch.Tensor) -> int:
    """The index of the sample in the middle of the quietest fifth of a second."""
    if len(samples) < PAUSE:
        return 0
    step = PAUSE // 4
    loudness = F.avg_pool1d(samples.abs()[None], PAUSE, step)
    return int(loudness.argmin()) * step + PAUSE // 2


def _split_at_pauses(samples: torch.Tensor) -> list[Chunk]:
    chunks = []
    first = 0
    while len(samples) - first > LONGEST_CHUNK:
        earliest_stop = first + SHORTEST_CHUNK
        stop = earliest_stop + quietest_sample(samples[earliest_stop : first + LONGEST_CHUNK])
        chunks.append(Chunk(first / SAMPLE_RATE, samples[first:stop]))
        first = stop
    chunks.append(Chunk(first / SAMPLE_RATE, samples[first:]))
    return chunks


def _speech_probability(model: PreTrainedModel, first_token: torch.Tensor) -> torch.Tensor:
    config = model.generation_config
    if not config.is_multilingual:
        no_speech_id = config.no_timestamps_token_id - 1
        return 1 - first_token[:, no_speech_id]
    language_probabilities = first_token[:, list(config.lang_to_id.values())]
    return language_probabilities.topk(2).values.sum(-1)


def _languages(model: PreTrainedModel, first_token: torch.Tensor) -> list[str] | None:
    """Each chunk's language, from the probabilities of its first token. None for a model that knows only English."""
    if not model.generation_config.is_multilingual:
        return None
    names, token_ids = zip(*model.generation_config.lang_to_id.items(), strict=True)
    # These are not normalised, so a chunk with little speech has low confidence, and little weight in the vote.
    probabilities = first_token[:, list(token_ids)]
    confidence, likeliest = probabilities.max(-1)
    most_common = probabilities.square().sum(0).argmax()
    chosen = torch.where(confidence >= CONFIDENT_LANGUAGE_PROBABILITY, likeliest, most_common)
    return [names[index] for index in chosen.tolist()]


def _cues(chunk: Chunk, segments: Sequence[dict], processor: ProcessorMixin) -> list[Cue]:
    cues = []
    for segment in segments:
        start = float(segment["start"])
        end = min(float(segment["end"]), len(chunk.samples) / SAMPLE_RATE)
        text = processor.decode(segment["tokens"], skip_special_tokens=True, clean_up_tokenization_spaces=False)
        text = text.strip()
        sound = chunk.samples[int(start * SAMPLE_RATE) : int(end * SAMPLE_RATE)]
        if any(map(str.isalnum, text)) and not _is_silent(sound):
            cues.append(Cue(chunk.start + start, chunk.start + end, text))
    return cues


def _is_silent(samples: torch.Tensor) -> bool:
    return not len(samples) or bool(samples.abs().max() < SILENCE)


@lru_cache(maxsize=1)
def _load(name: str) -> tuple[PreTrainedModel, ProcessorMixin]:
    device = best_device()
    model = AutoModelForSpeechSeq2Seq.from_pretrained(name, dtype=best_dtype(device))
    model.generation_config.max_length = MAX_TOKENS
    return model.to(device), AutoProcessor.from_pretrained(name)
