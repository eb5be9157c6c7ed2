"""What every architecture's config and model share."""

import os
from collections.abc import Collection
from typing import Any, Self

import torch
from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel
from transformers import initialization as init

from ..checkpoints import HUB_OPTIONS
from .auto_map import InstalledClass, auto_map, write_module
from .calibration import Calibration, calibration_of, load_calibration, save_calibration
from .card import TrainingRecord, write_card
from .upload import save_and_upload

FORMAT_VERSION = 2


class VideoConfig(InstalledClass, PreTrainedConfig):
    """
    Args:
        preset: The preset that the model began as, which `video-llms train` takes its schedule from.
        format_version: The version of the checkpoint's layout.
        concept_model: The SigLIP that the frame encoder came from. Training uses its text encoder to fit `Concepts`.
        num_concepts: The most answers that become concepts. With 0, the model has none.
    """

    preset: str | None = None
    format_version: int = FORMAT_VERSION
    concept_model: str | None = None
    num_concepts: int = 0

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"This checkpoint has format version {self.format_version}: upgrade video-llms to load it."
            )


class VideoPreTrainedModel(InstalledClass, PreTrainedModel):
    """A video model made of named parts, any of which can be frozen.

    In training, `forward` takes one row of text per question, one row of pixels per video, and `video_index`, which
    gives each question's video. It returns `loss`, and `losses` by name if that has several parts.
    """

    input_modalities = ("video", "text")
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    can_track = False
    in_lockstep = False  # under FSDP, a process may not skip work that another could be doing
    video_input_names: tuple[str, ...] = ()  # what `embed_video` takes besides the frames
    calibration: Calibration | None = None  # training fits it

    @property
    def frame_encoder(self) -> nn.Module | None:
        """The part that `encode_frames` runs. While it is frozen, training computes its output only once."""
        return None

    @property
    def has_random_frame_encoder(self) -> bool:
        """Whether `frame_encoder` has yet to learn anything, so that adapters must not leave it frozen."""
        return False

    @property
    def feature_settings(self) -> Any:
        """What `precompute` depends on, besides `frame_encoder` itself."""
        return None

    @property
    def gives_answers(self) -> bool:
        """Whether it can run in the question-answering pipeline."""
        return self.can_generate()

    @property
    def word_embeddings(self) -> nn.Module:
        """A name by which a stage can freeze them, whatever the language model calls them."""
        return self.get_input_embeddings()

    def encode_frames(self, pixel_values_videos: Any) -> Any:
        """What `forward` accepts as `frame_features`, in place of the pixels: a tensor, or one for each stream."""
        raise NotImplementedError

    def frame_vectors(self, frame_features: Any) -> torch.Tensor:
        """From `encode_frames`, one vector for each frame: `(videos, frames, width)`."""
        return frame_features

    def precompute(self, pixel_values_videos: Any, **video_inputs: Any) -> dict[str, Any]:
        """A batch of the video processor's output, with all of `frame_encoder`'s work done."""
        return {"frame_features": self.encode_frames(pixel_values_videos), **video_inputs}

    def embed_video(self, frame_features: Any, *args: Any, **video_inputs: Any) -> Any:
        """The rest of the work that no question changes."""
        raise NotImplementedError

    def read_video(self, pixel_values_videos: Any = None, frame_features: Any = None, **inputs: Any) -> Any:
        """`embed_video`, from pixels or from cached features."""
        if pixel_values_videos is None and frame_features is None:
            raise ValueError("There is no video. Pass what the processor returns.")
        features = self.encode_frames(pixel_values_videos) if frame_features is None else frame_features
        return self.embed_video(features, **{name: inputs.get(name) for name in self.video_input_names})

    @staticmethod
    def rows_videos(input_ids: torch.Tensor, video_index: torch.Tensor | None) -> torch.Tensor:
        """`video_index`, which by default gives each row a video of its own."""
        return torch.arange(len(input_ids), device=input_ids.device) if video_index is None else video_index

    def set_trainable(self, parts: Collection[str] | None = None, frozen: Collection[str] = ()) -> None:
        """Train the named submodules, or everything if none is named, except those in `frozen`. Freeze the rest."""
        train_only(self, parts, frozen)

    def train(self, mode: bool = True) -> Self:
        """Frozen parts stay in evaluation mode, or their BatchNorm statistics would keep moving."""
        super().train(mode)
        if mode:
            for part in [*self.children(), self.frame_encoder]:
                if part is not None and is_frozen(part):
                    part.eval()
        return self

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike, *args: Any, **kwargs: Any) -> Any:
        """Also loads the calibration of a trained model's scores."""
        hub_options = {option: kwargs[option] for option in (*HUB_OPTIONS, "subfolder") if option in kwargs}
        loaded = super().from_pretrained(name, *args, **kwargs)
        model = loaded[0] if kwargs.get("output_loading_info") else loaded
        # A new head on a saved encoder gives other answers than those that were calibrated.
        if type(model).__name__ in (model.config.architectures or ()):
            load_calibration(model, name, **hub_options)
        return loaded

    def save_pretrained(self, save_directory: str | os.PathLike, is_main_process: bool = True, **kwargs: Any) -> None:
        """Also writes a model card, and what `trust_remote_code=True` needs to find these classes."""
        generator = {"AutoModelForImageTextToText": type(self)} if self.can_generate() else {}
        self.config.auto_map = auto_map(AutoConfig=type(self.config), AutoModel=type(self), **generator)
        record = TrainingRecord.of(self)
        record.is_calibrated = calibration_of(self) is not None
        record.keep_in(self)
        if is_main_process:
            write_module(save_directory)
            save_calibration(self, save_directory)
            write_card(save_directory, self, record)
        super().save_pretrained(save_directory, is_main_process=is_main_process, **kwargs)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Upload the model with its own card, which the stock method would replace with a blank one."""
        return save_and_upload(self.save_pretrained, repo_id, **options)

    def _init_weights(self, module: nn.Module) -> None:
        """A new linear layer passes on the scale that it gets, times its `gain`. A fixed 0.02 starves narrow ones."""
        super()._init_weights(module)
        if isinstance(module, nn.Linear):
            init.normal_(module.weight, std=getattr(module, "gain", 0.5) * module.in_features**-0.5)
        elif init_own_weights := getattr(module, "init_own_weights", None):
            init_own_weights()


def with_gain(layer: nn.Linear, gain: float) -> nn.Linear:
    """Set how strongly a layer starts. With 0, a residual branch starts by changing nothing."""
    layer.gain = gain  # type: ignore[assignment]
    return layer


def train_only(model: nn.Module, parts: Collection[str] | None, frozen: Collection[str]) -> None:
    """As `VideoPreTrainedModel.set_trainable`, for any model."""
    modules = [model] if parts is None else [model.get_submodule(name) for name in parts]
    model.requires_grad_(False)
    for module in modules:
        for parameter in module.parameters():
            parameter.requires_grad_(parameter.is_floating_point())  # quantised weights cannot learn
    for name in frozen:
        model.get_submodule(name).requires_grad_(False)


def is_frozen(module: nn.Module | None) -> bool:
    parameters = list(module.parameters()) if module is not None else []
    return bool(parameters) and not any(parameter.requires_grad for parameter in parameters)
