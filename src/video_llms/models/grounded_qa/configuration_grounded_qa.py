"""GroundedQA's configuration."""

from typing import Any

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from ..base import VideoConfig


class GroundedQAConfig(VideoConfig):
    """Configures a [`GroundedQAForConditionalGeneration`].

    Args:
        answerer_config: VALOR by default, or any model that the question-answering pipeline takes.
        grounder_config: TubeDETR by default, or an open-vocabulary object detector.
    """

    model_type = "grounded_qa"
    sub_configs_defaults = {
        "answerer_config": SubConfigSpec(config_class=AutoConfig, model_type="valor"),
        "grounder_config": SubConfigSpec(config_class=AutoConfig, model_type="tubedetr"),
    }

    answerer_config: Any = None
    grounder_config: Any = None

    def get_text_config(self, *args: Any, **kwargs: Any) -> PreTrainedConfig:
        return self.answerer_config.get_text_config(*args, **kwargs)
