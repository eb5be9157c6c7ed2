"""How `pipeline` loads a model for our tasks."""

from typing import Any

from transformers import AutoModelForImageTextToText, PreTrainedModel

from ..hardware import best_device, best_dtype

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"


class VideoModelLoader:
    """Loads in the hardware's best precision unless told one. A later cast would also round RoPE's frequencies."""

    @classmethod
    def from_pretrained(cls, name: str, dtype: Any = "auto", **kwargs: Any) -> PreTrainedModel:
        dtype = best_dtype(best_device()) if dtype == "auto" else dtype
        return AutoModelForImageTextToText.from_pretrained(name, dtype=dtype, **kwargs)
