"""The models that turn frames and text into unit vectors. Each is loaded when it is first used."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import batched
from typing import Self

import torch
import xxhash
from huggingface_hub import cached_assets_path
from safetensors.torch import load_file, save_file
from torch.nn import functional as F
from transformers import (
    AutoModel,
    AutoProcessor,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    ProcessorMixin,
)

from ..checkpoints import checkpoint_identity, locate_checkpoint
from ..defaults import DEFAULT_ENCODER
from ..files import written_whole
from ..hardware import best_device, best_dtype
from ..inference import LocalModel

DEFAULT_SENTENCE_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CPU_BATCH = 8
ACCELERATOR_BATCH = 64
MAX_SENTENCE_TOKENS = 128
BLACK = 24  # of 255: above a codec's noise in a black bar
MAX_BAR_SHARE = 0.35  # an upright phone video in a wide frame has bars of 34%


class Encoder(ABC):
    """
    Args:
        name: A Hub id or a folder.
    """

    def __init__(self, name: str, device: torch.device | None = None) -> None:
        self.name = name
        self.device = device or best_device()
        self.batch_size = CPU_BATCH if self.device.type == "cpu" else ACCELERATOR_BATCH

    @cached_property
    def identity(self) -> str:
        """It changes with the weights, so that stored vectors are never compared with another model's."""
        return checkpoint_identity(self.name)

    @cached_property
    def model(self) -> PreTrainedModel:
        locate_checkpoint(self.name)
        return AutoModel.from_pretrained(self.name, dtype=best_dtype(self.device)).to(self.device)

    @cached_property
    def local(self) -> LocalModel:
        local = LocalModel(self.model)
        local.refresh()
        return local

    @abstractmethod
    def encode_texts(self, texts: Sequence[str]) -> torch.Tensor:
        """`(texts, width)`."""

    def encode_own_texts(self, texts: Sequence[str]) -> torch.Tensor:
        """As `encode_texts`, for this package's own fixed texts. Their vectors are kept on disk."""
        name = xxhash.xxh3_128_hexdigest(ascii([self.identity, texts]).encode())
        path = cached_assets_path("video-llms", subfolder="texts") / f"{name}.safetensors"
        if not path.exists():
            with written_whole(path) as partial:
                save_file({"vectors": self.encode_texts(texts)}, partial)
        return load_file(path)["vectors"]


class DualEncoder(Encoder):
    """A model such as SigLIP or CLIP, whose vectors for a picture and for its description lie close together."""

    @classmethod
    def from_loaded(cls, model: PreTrainedModel, processor: ProcessorMixin) -> Self:
        if not model.name_or_path:
            raise ValueError("The index knows an encoder by its files. Save the model, and load it from that folder.")
        encoder = cls(model.name_or_path, model.device)
        encoder.model = model
        encoder.processor = processor
        return encoder

    @cached_property
    def processor(self) -> ProcessorMixin:
        return AutoProcessor.from_pretrained(self.name)

    def _checked_model(self) -> PreTrainedModel:
        if not (hasattr(self.model, "get_image_features") and hasattr(self.model, "get_text_features")):
            raise ValueError(f"{self.name}: is not a dual encoder of pictures and text, such as {DEFAULT_ENCODER}.")
        return self.model

    def encode_frames(self, frames: Sequence[torch.Tensor]) -> torch.Tensor:
        """uint8 `(3, H, W)` frames of any sizes to `(frames, width)`."""
        model = self._checked_model()
        vectors = []
        for batch in batched(frames, self.batch_size, strict=False):
            images = [without_bars(frame) for frame in batch]
            inputs = self.processor(images=images, input_data_format="channels_first", return_tensors="pt")
            with self.local.running():
                output = model.get_image_features(**inputs.to(model.device, model.dtype), return_dict=True)
            vectors.append(output.pooler_output)
        return unit_vectors(vectors)

    def encode_texts(self, texts: Sequence[str]) -> torch.Tensor:
        """Words beyond the model's limit, 64 tokens for SigLIP, are not read."""
        model = self._checked_model()
        # SigLIP was trained on lower-case text, padded to its full length, and reads its vector off the last position.
        length = min(model.config.get_text_config().max_position_embeddings, MAX_SENTENCE_TOKENS)
        options = {"padding": "max_length", "truncation": True, "max_length": length, "split_special_tokens": True}
        vectors = []
        for batch in batched(texts, 4 * self.batch_size, strict=False):
            inputs = self.processor.tokenizer([text.lower() for text in batch], **options, return_tensors="pt")
            with self.local.running():
                output = model.get_text_features(**inputs.to(model.device), return_dict=True)
            vectors.append(output.pooler_output)
        return unit_vectors(vectors)


class SentenceEncoder(Encoder):
    """A model whose mean token vectors lie close together for sentences that mean the same, in any language."""

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return AutoTokenizer.from_pretrained(self.name)

    def encode_texts(self, texts: Sequence[str]) -> torch.Tensor:
        model = self.model
        options = {"padding": True, "truncation": True, "max_length": MAX_SENTENCE_TOKENS, "split_special_tokens": True}
        vectors = []
        for batch in batched(texts, 4 * self.batch_size, strict=False):
            inputs = self.tokenizer(list(batch), **options, return_tensors="pt").to(model.device)
            with self.local.running():
                tokens = model(**inputs).last_hidden_state.float()
            vectors.append((tokens * inputs["attention_mask"][..., None]).sum(1))
        return unit_vectors(vectors)


def without_bars(frame: torch.Tensor) -> torch.Tensor:
    """Black bars would leave fewer of the encoder's pixels for the picture. They are equally wide on both sides."""
    is_lit = frame.amax(0) > BLACK
    for axis in (0, 1):
        lit_lines = is_lit.any(1 - axis).nonzero()
        if len(lit_lines):
            size = is_lit.shape[axis]
            bar = min(int(lit_lines[0]), size - 1 - int(lit_lines[-1]), int(MAX_BAR_SHARE * size))
            frame = frame.narrow(axis + 1, bar, size - 2 * bar)
    return frame


def unit_vectors(batches: list[torch.Tensor]) -> torch.Tensor:
    return F.normalize(torch.cat(batches).float(), dim=-1).cpu()
