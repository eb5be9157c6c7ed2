"""GroundedQA's processor: those of its two parts, saved side by side."""

import os
from pathlib import Path
from typing import Any, Self

from huggingface_hub import snapshot_download
from transformers import AutoProcessor, BatchFeature, ProcessorMixin

from ...checkpoints import HUB_OPTIONS
from ..auto_map import SavedProcessor, auto_map

PARTS = ("answerer", "grounder")


class GroundedQAProcessor(SavedProcessor):
    """Holds the `answerer`'s and the `grounder`'s processors. Calling it gives the answerer's inputs."""

    def __init__(self, answerer: ProcessorMixin, grounder: ProcessorMixin) -> None:
        super().__init__()
        self.answerer = answerer
        self.grounder = grounder

    def __call__(self, *args: Any, **kwargs: Any) -> BatchFeature:
        return self.answerer(*args, **kwargs)

    def apply_chat_template(self, *args: Any, **kwargs: Any) -> Any:
        return self.answerer.apply_chat_template(*args, **kwargs)

    @property
    def tokenizer(self) -> Any:
        return self.answerer.tokenizer

    def decode_answer(self, token_ids: Any) -> str:
        return self.answerer.decode_answer(token_ids)

    def to_dict(self) -> dict[str, Any]:
        return {"processor_class": type(self).__name__, "auto_map": auto_map(AutoProcessor=type(self))}

    def save_pretrained(self, save_directory: str | os.PathLike, **kwargs: Any) -> list[str]:
        for part in PARTS:
            getattr(self, part).save_pretrained(Path(save_directory, part))
        return super().save_pretrained(save_directory, **kwargs)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike, **kwargs: Any) -> Self:
        folder = pretrained_model_name_or_path
        if not Path(folder).is_dir():
            options = {name: kwargs[name] for name in HUB_OPTIONS if name in kwargs}
            folder = snapshot_download(str(folder), allow_patterns=[f"{part}/*" for part in PARTS], **options)
        return cls(
            *(AutoProcessor.from_pretrained(Path(folder, kwargs.get("subfolder") or "", part)) for part in PARTS)
        )
