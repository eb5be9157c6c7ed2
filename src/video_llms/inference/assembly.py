"""Put an engine together for a model in this process, or for one on a server."""

from transformers import PreTrainedModel, ProcessorMixin

from ..endpoint import Endpoint
from ..models.calibration import calibration_of
from ..models.card import TrainingRecord
from ..models.encoder_decoder import VideoEncoderDecoder
from ..models.lora import base_of
from ..models.processing import Prompter
from .backends import Backend, EncoderDecoderBackend, GenerateBackend, RemoteBackend, SharedPrefixBackend
from .backends.classifier import ClassifierBackend
from .backends.remote import DEFAULT_CONCURRENCY
from .backends.served import ServedBackend
from .cache import DEFAULT_CACHE_BYTES
from .calibrated import Calibrator
from .choices import ChoiceRanker
from .engine import Engine
from .local_model import LocalModel
from .prompts import ChatPromptBuilder, PromptBuilder, TrainedPromptBuilder
from .prompts.classes import ClassifierPromptBuilder
from .prompts.wording import CAPTION_PROMPT, SHORT_ANSWER_PROMPT
from .requests import GenerationOptions, check_count

BACKENDS = ("auto", "generate")


def answering_parts(model: PreTrainedModel, processor: ProcessorMixin) -> tuple[PreTrainedModel, ProcessorMixin]:
    """The model that writes the answers, and its processor. A GroundedQA holds them beside its grounder's."""
    # An adapter's layers lie inside its base model.
    model = base_of(model)
    if hasattr(model, "answerer"):
        return model.answerer, processor.answerer
    return model, processor


def local_engine(
    model: PreTrainedModel,
    processor: ProcessorMixin,
    *,
    backend: str = "auto",
    cache_bytes: int = DEFAULT_CACHE_BYTES,
    shortcuts: bool = True,
    calibrate: bool = True,
    videos_per_batch: int | None = None,
) -> Engine:
    """An engine for a Hub video-language model, or for one of ours.

    Args:
        backend: `"auto"` reads a video once for all its questions. `"generate"` calls the model's own `generate` on
            each whole prompt, which is slower and gives the same answers.
        cache_bytes: The most memory that encoded videos may take between calls. The last video is always kept.
        shortcuts: Leave out spare frames and use int8, if the cost has been measured for the model's family.
        calibrate: Rank choices by the method of the model's family, and give a trained model's answers its calibrated
            scores. Otherwise, scores are the plain probabilities of the words.
        videos_per_batch: How many videos' questions run together. By default 16 on an accelerator and 1 on a CPU,
            or all that fit a batch for a model with a separate decoder.
    """
    if backend not in BACKENDS:
        raise ValueError(f"backend must be {' or '.join(map(repr, BACKENDS))}, got {backend!r}.")
    check_count(videos_per_batch, "videos_per_batch")
    model, processor = answering_parts(model, processor)
    if not getattr(model, "gives_answers", model.can_generate()):
        use = "track" if getattr(model, "can_track", False) else "search"
        raise ValueError(f"{model.name_or_path or type(model).__name__} writes no text. It can only {use}.")

    prompts: PromptBuilder
    if not model.can_generate():
        prompts = ClassifierPromptBuilder(model, processor)
    elif isinstance(processor, Prompter):
        prompts = TrainedPromptBuilder(model, processor)
    else:
        prompts = ChatPromptBuilder(model, processor, shortcuts)
    calibration = calibration_of(model) if calibrate else None
    calibrator = Calibrator(model, calibration, prompts.caption_prompt) if calibration else None
    local = LocalModel(model, prompts.shortcuts, calibrator)

    def make_backends(cache_bytes: int) -> list[Backend]:
        if not model.can_generate():
            return [ClassifierBackend(local, prompts, cache_bytes)]
        reference = GenerateBackend(local, prompts, cache_bytes)
        if backend == "generate":
            return [reference]
        if isinstance(model, VideoEncoderDecoder):
            return [
                EncoderDecoderBackend(local, prompts, cache_bytes, videos_per_batch or GenerationOptions.batch_size)
            ]
        if not prompts.has_shared_prefix:
            return [reference]
        return [SharedPrefixBackend(local, prompts, cache_bytes, videos_per_batch or local.videos_per_batch), reference]

    trained_on = TrainingRecord.of(model).data
    is_chat_model = isinstance(prompts, ChatPromptBuilder)
    ranker = None
    # A fine-tuned model has learned the real answer frequencies, and was never shown letters, so it is left alone.
    if calibrate and isinstance(prompts, ChatPromptBuilder) and not trained_on:
        ranker = ChoiceRanker(prompts.family.choices, make_backends(cache_bytes=1)[0], local)
    return Engine(
        make_backends(cache_bytes),
        prompts.caption_prompt,
        prompts.short_answer_prompt,
        ranker,
        is_specialist=bool(trained_on) or not is_chat_model,
        # Our own architectures' processors look the speech up themselves, if they use it.
        reads_speech=is_chat_model and (not trained_on or any("transcript" in data for data in trained_on)),
    )


def remote_engine(endpoint: Endpoint, concurrency: int = DEFAULT_CONCURRENCY) -> Engine:
    """An engine for a model on an OpenAI-compatible server. The server is asked whether it is `video-llms serve`."""
    served = endpoint.served_model()
    if served is None:
        return Engine([RemoteBackend(endpoint, concurrency)], CAPTION_PROMPT, SHORT_ANSWER_PROMPT)
    return Engine(
        [ServedBackend(endpoint, served, concurrency)],
        served.caption_prompt,
        served.short_answer_prompt,
        is_specialist=served.is_specialist,
        reads_speech=served.reads_speech,
    )
