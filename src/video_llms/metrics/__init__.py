"""`evaluate` metrics that work offline."""

from typing import Any

import evaluate

from .captioning import Captioning
from .hota import Hota, score_perception_test
from .llm_judge import LLMJudge
from .moments import Moments
from .video_qa import VideoQA

METRICS = {"video_qa": VideoQA, "captioning": Captioning, "llm_judge": LLMJudge, "hota": Hota, "moments": Moments}


def load_metric(name: str, **kwargs: Any) -> evaluate.Metric:
    """Create a metric by name, without the network that `evaluate.load` needs. `kwargs` go to `evaluate.Metric`."""
    if name not in METRICS:
        raise ValueError(f"Unknown metric {name!r}. Choose from {', '.join(METRICS)}.")
    return METRICS[name](**kwargs)


__all__ = ["Captioning", "Hota", "LLMJudge", "Moments", "VideoQA", "load_metric", "score_perception_test"]
