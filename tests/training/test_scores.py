"""A trained model's scores, and how `train` holds clips out and reports on them."""

import json
from collections import Counter

import numpy as np
import pytest
import tiny_models
import torch
from datasets import Dataset
from helpers import TASK, make_trainer, noise, write_jsonl
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from transformers import AutoModel, TrainingArguments, pipeline

from video_llms import Stage
from video_llms.evaluation.held_out import hold_out
from video_llms.media import write_video
from video_llms.training.calibrating import fit_platt

QUESTION = "What colour is it?"
COLOURS = ["red", "green"]


def tinted(channel, seed):
    frames = noise(seed=seed) // 8
    frames[:, channel] += 180
    return frames


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colours")
    rows = [{"video": tinted(seed % 2, seed), "question": QUESTION, "answer": COLOURS[seed % 2]} for seed in range(32)]
    trainer = make_trainer(folder, rows, [Stage("all")], max_steps=40, learning_rate=1e-3)
    trainer.train()
    trainer.save_model(folder / "model")
    return folder / "model"


@pytest.mark.parametrize("backend", ["auto", "generate"])
def test_a_strange_clip_or_question_gets_a_low_score(trained, backend):
    qa = pipeline(TASK, model=trained, backend=backend)
    plain = pipeline(TASK, model=trained, calibrate=False)
    familiar = qa([tinted(seed % 2, seed) for seed in range(100, 110)], QUESTION)
    assert [best["answer"] for (best,) in familiar] == COLOURS * 5
    assert np.median([best["score"] for (best,) in familiar]) > 0.8
    assert qa(tinted(0, 0), "what COLOUR is it, please")[0]["score"] > 0.5

    for video, question in [(tinted(2, 0), QUESTION), (noise() * 0, QUESTION), (tinted(0, 0), "Who is it?")]:
        (best,), (uncalibrated,) = qa(video, question), plain(video, question)
        assert best["answer"] == uncalibrated["answer"]
        assert best["score"] < 0.1 < uncalibrated["score"]


def test_doubt_evens_out_the_choices_and_keeps_their_order(trained):
    ranked = pipeline(TASK, model=trained)(tinted(1, 1), "Who is it?", choices=COLOURS, top_k=2)
    assert [it["answer"] for it in ranked] == ["green", "red"]
    assert sum(it["score"] for it in ranked) == pytest.approx(1) and ranked[0]["score"] < 0.55


def test_a_checkpoint_without_its_calibration_is_refused(trained, tmp_path):
    AutoModel.from_pretrained(trained).save_pretrained(tmp_path)
    (tmp_path / "calibration.safetensors").write_bytes(b"cut")
    with pytest.raises(OSError, match=r"calibration\.safetensors: is damaged"):
        AutoModel.from_pretrained(tmp_path)
    (tmp_path / "calibration.safetensors").unlink()
    with pytest.raises(OSError, match=r"calibration\.safetensors"):
        AutoModel.from_pretrained(tmp_path)


def test_platt_scaling_recovers_the_true_chances(trained):
    random = np.random.default_rng(0)
    chances = random.uniform(0.1, 0.9, 4000)
    overconfident = 1 / (1 + ((1 - chances) / chances) ** 3)
    calibration = AutoModel.from_pretrained(trained).calibration
    fitted = fit_platt(calibration, overconfident, random.random(4000) < chances)
    assert [fitted.score(score, 1.0) for score in overconfident] == pytest.approx(chances, abs=0.03)
    # A few right answers are no proof of certainty.
    assert 0.85 < fit_platt(calibration, [0.9999] * 8, [True] * 8).score(0.9999, 1.0) < 0.96


@given(st.lists(st.integers(1, 12), min_size=2, max_size=8), st.integers(0, 99))
def test_holding_out_loses_no_row_and_shares_no_video(sizes, seed):
    rows = [
        {"video": f"{label}-{clip}.mp4", "label": str(label)}
        for label, size in enumerate(sizes)
        for clip in [*range(size)] * 2
    ]
    train, held_out = hold_out(Dataset.from_list(rows), 0.2, seed)
    if sum(sizes) < 10:
        assert held_out is None and len(train) == len(rows)
        return
    assert sorted([*train["video"], *held_out["video"]]) == sorted(row["video"] for row in rows)
    assert not set(train["video"]) & set(held_out["video"])
    if sizes.count(1) <= sum(sizes) / 2:
        assert len(set(train["label"])) == len(sizes)
        counts = Counter(held_out["label"])
        assert all(abs(counts[str(label)] / 2 - 0.2 * size) < 2 for label, size in enumerate(sizes))


def test_a_small_table_gets_more_epochs_unless_they_are_set(tmp_path):
    stage = Stage("all", arguments={"num_train_epochs": 1}).at_least(steps=30)
    args = TrainingArguments(tmp_path)
    assert [stage.training_arguments(args, videos).num_train_epochs for videos in (40, 4000)] == [6, 1]
    assert stage.with_arguments(num_train_epochs=2).training_arguments(args, 40).num_train_epochs == 2
    assert stage.training_arguments(TrainingArguments(tmp_path, num_train_epochs=2), 40).num_train_epochs == 2


def test_a_submodule_can_learn_at_another_rate(tmp_path):
    stage = Stage("all", arguments={"optim": "sgd", "learning_rate": 1.0}, learning_rate_factors={"projector": 0.25})
    changes = []
    for stages in ([stage], [Stage("all", arguments=stage.arguments)]):
        trainer = make_trainer(tmp_path, [{"video": noise(), "label": "red"}], stages, max_steps=1)
        biases = [trainer.model.projector.bias, trainer.model.temporal_encoder.final_norm.bias]
        trainer.train()
        changes.append([bias.norm().item() for bias in biases])  # both start at zero
    assert changes[0] == pytest.approx([changes[1][0] / 4, changes[1][1]], rel=1e-4)


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    rows = [{"video": f"{seed}.mp4", "label": COLOURS[seed % 2]} for seed in range(20)]
    for seed, row in enumerate(rows):
        write_video(folder / row["video"], tinted(seed % 2, seed), 4)
    return write_jsonl(folder / "labels.jsonl", rows)


def test_train_ends_with_its_held_out_score_beside_the_most_common_answers(cli, labels, tmp_path):
    train = ("train", "resnet-vllm", "--preset", "tiny", "--train", labels)
    cli(*train, "--output", tmp_path / "a", "--epochs", 15, "--learning-rate", 1e-3)
    (comparison,) = json.loads((tmp_path / "a" / "held_out.json").read_text())["comparisons"]
    assert comparison == {"metric": "accuracy", "clips": 4, "scores": {"This model": 1, "The most common answer": 0.5}}
    assert Image.open(tmp_path / "a" / "held_out.png").width == 1024
    card = (tmp_path / "a" / "README.md").read_text()
    assert "16 rows" in card and '["green", "red"]' in card

    cli(*train, "--output", tmp_path / "b", "--max-steps", 1, "--hold-out", 0)
    assert "20 rows" in (tmp_path / "b" / "README.md").read_text() and not (tmp_path / "b" / "held_out.json").exists()
    assert "--hold-out must" in cli(*train, "--output", tmp_path / "c", "--hold-out", 0.9, fails=True)


@pytest.mark.parametrize("head", ["classification", "qa", "retrieval"])
def test_train_trains_mvgpts_heads_for_their_pipelines(head, cli, labels, tmp_path):
    start = tiny_models.save(tiny_models.mvgpt(), tmp_path / "start")
    model = tmp_path / head
    cli("train", start, "--head", head, "--train", labels, "--output", model, "--max-steps", 40)
    clips = [str(labels.parent / f"{seed}.mp4") for seed in (0, 1)]
    if head == "retrieval":
        found = pipeline("video-search", model=model, index=tmp_path / "index")(clips, COLOURS, min_score=0)
        assert [matches[0]["video"] for matches in found] == clips
        return
    qa = pipeline(TASK, model=model)
    assert [best["answer"] for (best,) in qa(clips, "What is happening?")] == COLOURS
    assert qa(torch.zeros(4, 3, 32, 32), "What is happening?")[0]["score"] < 0.1
    with pytest.raises(ValueError, match="'blue' is not one of the labels"):
        qa(clips[0], "What is happening?", choices=["red", "blue"])
    if head == "classification":
        assert [ranked[0]["label"] for ranked in pipeline("video-classification", model=model)(clips)] == COLOURS
