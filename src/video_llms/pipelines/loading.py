"""How `pipeline` loads a model for our tasks."""

from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForImageTextToText, PreTrainedModel

from ..checkpoints import HUB_OPTIONS
from ..hardware import best_device, best_dtype
from ..models.base import VideoConfig

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"


class VideoModelLoader:
    """Loads in the hardware's best precision unless told one. A later cast would also round RoPE's frequencies."""

    @classmethod
    def from_pretrained(cls, name: str, dtype: Any = "auto", **kwargs: Any) -> PreTrainedModel:
        dtype = best_dtype(best_device()) if dtype == "auto" else dtype
        hub_options = {
            option: kwargs[option] for option in (*HUB_OPTIONS, "subfolder", "trust_remote_code") if option in kwargs
        }
        is_ours = isinstance(AutoConfig.from_pretrained(name, **hub_options), VideoConfig)
        auto_class = AutoModel if is_ours else AutoModelForImageTextToText
        return auto_class.from_pretrained(name, dtype=dtype, **kwargs)
