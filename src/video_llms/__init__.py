"""Ask questions of video, and train small video models. Importing this registers our models and tasks."""

from .media import Clip, VideoError, decode_mask, draw_tracks, load_audio, load_transcript, load_video
from .models.adapter_base import AdapterError
from .models.architecture import registered_class
from .models.grounded_qa import (
    GroundedQAConfig,
    GroundedQAForConditionalGeneration,
    GroundedQAProcessor,
    assemble_grounded_qa,
    build_grounded_qa,
)
from .models.itercotok import (
    IterCoTokConfig,
    IterCoTokForConditionalGeneration,
    IterCoTokProcessor,
    IterCoTokVideoProcessor,
    assemble_itercotok,
    build_itercotok,
)
from .models.lora import add_lora
from .models.mvgpt import (
    MVGPTConfig,
    MVGPTForConditionalGeneration,
    MVGPTForQuestionAnswering,
    MVGPTForRetrieval,
    MVGPTForVideoClassification,
    MVGPTProcessor,
    MVGPTVideoProcessor,
    assemble_mvgpt,
    build_mvgpt,
)
from .models.resnet_vllm import (
    ResNetVLLMConfig,
    ResNetVLLMForConditionalGeneration,
    ResNetVLLMProcessor,
    ResNetVLLMVideoProcessor,
    assemble_resnet_vllm,
    build_resnet_vllm,
)
from .models.stages import Stage
from .models.tubedetr import (
    TubeDETRConfig,
    TubeDETRForVideoGrounding,
    TubeDETRProcessor,
    TubeDETRVideoProcessor,
    assemble_tubedetr,
    build_tubedetr,
)
from .models.valor import (
    ValorConfig,
    ValorForConditionalGeneration,
    ValorProcessor,
    ValorVideoProcessor,
    assemble_valor,
    build_valor,
)
from .pipelines import (
    GroundedVideoQuestionAnsweringPipeline,
    VideoCaptioningPipeline,
    VideoQuestionAnsweringPipeline,
    VideoSearchPipeline,
    remote_pipeline,
)
from .pipelines.explanation import explain_answers

# Imported on first use: answering a question needs neither Trainer, datasets nor evaluate.
lazy from .data.benchmarks import load_benchmark
lazy from .data.tables import load_table
lazy from .data.utterances import load_utterances
lazy from .metrics import load_metric
lazy from .server import ServerSettings, serve
lazy from .training import (
    GroundedQATrainer,
    HubVideoTrainer,
    IterCoTokTrainer,
    MVGPTTrainer,
    ResNetVLLMTrainer,
    StageTrainer,
    TubeDETRTrainer,
    ValorTrainer,
    VideoTrainer,
    load_conversations,
    load_for_sharding,
    search_stages,
)

__all__ = [
    "AdapterError",
    "Clip",
    "GroundedQAConfig",
    "GroundedQAForConditionalGeneration",
    "GroundedQAProcessor",
    "GroundedQATrainer",
    "GroundedVideoQuestionAnsweringPipeline",
    "HubVideoTrainer",
    "IterCoTokConfig",
    "IterCoTokForConditionalGeneration",
    "IterCoTokProcessor",
    "IterCoTokTrainer",
    "IterCoTokVideoProcessor",
    "MVGPTConfig",
    "MVGPTForConditionalGeneration",
    "MVGPTForQuestionAnswering",
    "MVGPTForRetrieval",
    "MVGPTForVideoClassification",
    "MVGPTProcessor",
    "MVGPTTrainer",
    "MVGPTVideoProcessor",
    "ResNetVLLMConfig",
    "ResNetVLLMForConditionalGeneration",
    "ResNetVLLMProcessor",
    "ResNetVLLMTrainer",
    "ResNetVLLMVideoProcessor",
    "ServerSettings",
    "Stage",
    "StageTrainer",
    "TubeDETRConfig",
    "TubeDETRForVideoGrounding",
    "TubeDETRProcessor",
    "TubeDETRTrainer",
    "TubeDETRVideoProcessor",
    "ValorConfig",
    "ValorForConditionalGeneration",
    "ValorProcessor",
    "ValorTrainer",
    "ValorVideoProcessor",
    "VideoCaptioningPipeline",
    "VideoError",
    "VideoQuestionAnsweringPipeline",
    "VideoSearchPipeline",
    "VideoTrainer",
    "add_lora",
    "assemble_grounded_qa",
    "assemble_itercotok",
    "assemble_mvgpt",
    "assemble_resnet_vllm",
    "assemble_tubedetr",
    "assemble_valor",
    "build_grounded_qa",
    "build_itercotok",
    "build_mvgpt",
    "build_resnet_vllm",
    "build_tubedetr",
    "build_valor",
    "decode_mask",
    "draw_tracks",
    "explain_answers",
    "load_audio",
    "load_benchmark",
    "load_conversations",
    "load_for_sharding",
    "load_metric",
    "load_table",
    "load_transcript",
    "load_utterances",
    "load_video",
    "remote_pipeline",
    "search_stages",
    "serve",
]


def __getattr__(name: str) -> type:
    """A checkpoint's `auto_map` looks its classes up here, those of an added architecture too."""
    if found := registered_class(name):
        return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
