"""On tensors and random weights, so that they need neither FFmpeg nor a download."""

import pytest
import tiny_models
import torch
from helpers import TASK, assert_same_answers, noise
from transformers import TrainingArguments, pipeline

from video_llms import ResNetVLLMTrainer, Stage

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("make", tiny_models.HUB_MODELS + tiny_models.OUR_MODELS)
def test_the_gpu_is_chosen_and_answers_as_the_cpu_does(make, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    for part in make():
        part.save_pretrained(tmp_path)
    cpu, gpu, default = (
        pipeline(TASK, model=tmp_path, max_new_tokens=6, **it)
        for it in ({"dtype": "float32", "device": "cpu"}, {"dtype": "float32"}, {})
    )
    assert (default.device.type, default.dtype) == ("cuda", torch.bfloat16)
    video, questions = noise(4, 64, 64), ["Who is there?", "What colour is the ball?"]
    for options in ({}, {"top_k": 2}, {"choices": ["red", "blue"], "top_k": 2}):
        assert_same_answers(gpu(video, questions, **options), cpu(video, questions, **options))
        assert all(0 <= answers[0]["score"] <= 1 for answers in default(video, questions, **options))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_training_learns(precision, tmp_path):
    model, processor = tiny_models.resnet_vllm()
    rows = [
        {"video": noise(seed=seed), "question": "Who is there?", "answer": it}
        for seed, it in enumerate(["red", "blue"])
    ]
    stages = [
        Stage("align", ("projector",), objective="alignment"),
        Stage("frozen", ("temporal_encoder", "language_model")),
    ]
    args = TrainingArguments(tmp_path, max_steps=150, learning_rate=1e-3, save_strategy="no", **{precision: True})
    ResNetVLLMTrainer(model, args, train_dataset=rows, processing_class=processor, stages=stages).train()
    assert [it[0]["answer"] for it in pipeline(TASK, model=model, processor=processor)(rows)] == ["red", "blue"]
