"""Kills, broken clips, a full disk and a loss that is not finite."""

import json
import multiprocessing
import os
import random
import resource
import shutil
import time

import pytest
import tiny_models
import torch
from helpers import AWKWARD, few_rows, make_trainer, write_jsonl
from safetensors.torch import load_file
from transformers import AutoModel, TrainerCallback

from video_llms import Stage, VideoError, load_table
from video_llms.cli import main
from video_llms.training.checkpoint_folders import last_checkpoint

BROKEN = ["empty.mp4", "truncated.webm", "text.mp4"]
SAVING = {"max_steps": 4, "save_strategy": "steps", "save_steps": 1, "save_total_limit": 1}


class At(TrainerCallback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step_begin(self, args, state, control, model, **_):
        if state.global_step == self.step:
            self.action(model)


def interrupt(model):
    raise KeyboardInterrupt


def test_twenty_kills_at_random_moments_end_in_the_unbroken_runs_weights(scenes, tmp_path):
    """Real processes, forked from one that has done its imports, so that every kill lands in the run itself."""
    context = multiprocessing.get_context("forkserver")
    # `helpers` comes last, because it spares the garbage collector all that has been imported.
    context.set_forkserver_preload(["av", "torchcodec", "video_llms.cli", "video_llms.data.tables", "helpers"])
    model = tiny_models.save(
        tiny_models.mvgpt(dropout=0.1), tmp_path / "start"
    )  # caches features, then trains on pixels

    def run(output, seconds=None):
        command = ["train", model, "--train", scenes / "test.jsonl", "--output", output, "--max-steps", 5]
        command += ["--batch-size", 2, "--save-steps", 1, "--ema", 0.9]
        process = context.Process(target=main, args=[list(map(str, command))])
        process.start()
        began = time.perf_counter()
        process.join(seconds)
        was_running = process.is_alive()
        process.kill()
        process.join()
        return was_running, time.perf_counter() - began

    _, whole = run(tmp_path / "whole")
    expected, rng, kills = load_file(tmp_path / "whole" / "model.safetensors"), random.Random(0), 0
    while kills < 20:
        output = tmp_path / f"after-{kills}"
        for _ in range(3):
            kills += run(output, rng.uniform(0.1, 0.8) * whole)[0]
        run(output)
        torch.testing.assert_close(load_file(output / "model.safetensors"), expected, atol=0, rtol=0)
        assert {path.name for path in output.iterdir()} == {path.name for path in (tmp_path / "whole").iterdir()}
        shutil.rmtree(output)


@pytest.mark.parametrize("make", tiny_models.ALL_OUR_MODELS)
def test_every_architecture_resumes_to_the_unbroken_runs_weights(make, tmp_path):
    def trainer(folder, **options):
        rows = few_rows()
        options = {"eval_dataset": rows[:1], "ema_decay": 0.5, **options}
        return make_trainer(tmp_path / folder, rows, "tiny", options, make, eval_strategy="epoch", **SAVING)

    with pytest.raises(KeyboardInterrupt):
        trainer("broken", callbacks=[At(2, interrupt)]).train()
    resumed, whole = trainer("broken"), trainer("whole")
    resumed.train(resume_from_checkpoint=True)
    whole.train()
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)


def test_random_crops_resume_too(tmp_path):
    def make():
        return tiny_models.resnet_vllm(
            video_settings={"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}
        )

    def trainer(folder, **options):
        return make_trainer(
            tmp_path / folder, few_rows(), [Stage("all")], options, make, per_device_train_batch_size=1, **SAVING
        )

    with pytest.raises(KeyboardInterrupt):
        trainer("broken", callbacks=[At(1, interrupt)]).train()
    resumed, whole = trainer("broken"), trainer("whole")
    resumed.train(resume_from_checkpoint=True)
    whole.train()
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)


def test_the_average_is_what_is_evaluated_and_kept(tmp_path):
    rows, history = few_rows(), []

    class Watch(TrainerCallback):
        def on_step_end(self, *_, model, **__):
            history.append(model.vision_projection.linear.weight.detach().clone())

    options = {"ema_decay": 0.2, "callbacks": [Watch()], "eval_dataset": rows}
    trainer = make_trainer(tmp_path, rows, "tiny", options, tiny_models.valor, max_steps=5, eval_strategy="epoch")
    average = trainer.model.vision_projection.linear.weight.detach().clone()
    trainer.train()
    for step, weight in enumerate(history, 1):
        average = weight.lerp(average, min(0.2, step / (step + 9)))
    torch.testing.assert_close(trainer.model.vision_projection.linear.weight, average, atol=1e-7, rtol=0)
    assert not torch.equal(average, history[-1])
    assert trainer.record.scores["loss"] == pytest.approx(trainer.evaluate()["eval_loss"], abs=1e-6)


@pytest.mark.parametrize("architecture", ["resnet-vllm", "mvgpt"])
def test_broken_clips_are_skipped_named_and_counted(architecture, cli, scenes, tmp_path):
    good = list(load_table(scenes / "train.jsonl"))
    table = write_jsonl(tmp_path / "t.jsonl", good + [good[0] | {"video": AWKWARD / name} for name in BROKEN])
    command = [
        "train",
        architecture,
        "--preset",
        "tiny",
        "--train",
        table,
        "--output",
        tmp_path / "m",
        "--max-steps",
        3,
    ]
    error = cli(*command, "--max-broken", 0.1, fails=True)
    assert "of 19 clips cannot be read, and at most 10%" in error and sum(name in error for name in BROKEN) >= 2
    cli(*command)
    named = (tmp_path / "m" / "broken_clips.txt").read_text().splitlines()
    assert [line.partition(":")[0] for line in named] == sorted(str(AWKWARD / name) for name in BROKEN)
    assert "3 clips could not be read" in (tmp_path / "m" / "README.md").read_text()


def test_a_table_of_nothing_but_broken_clips_stops(tmp_path):
    with pytest.raises(VideoError, match=r"1 of 1 clips.*empty\.mp4"):
        make_trainer(tmp_path, [{"video": AWKWARD / "empty.mp4", "caption": "red"}]).train()


def fill_the_disk(model):
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_500_000, resource.RLIM_INFINITY))  # the optimiser's file is larger


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (fill_the_disk, "is the disk full"),
        (lambda model: model.projector.weight.data.fill_(torch.nan), "loss is not finite at step 3"),
        (lambda model: model.projector.weight.register_hook(lambda it: it * torch.nan), "weights are not finite"),
    ],
)
def test_a_fault_stops_the_run_with_the_last_checkpoint_whole(fault, message, tmp_path):
    rows = few_rows()
    try:
        with pytest.raises((OSError, ValueError), match=message):
            make_trainer(tmp_path, rows, [Stage("all")], {"callbacks": [At(2, fault)]}, **SAVING).train()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    checkpoint = last_checkpoint(tmp_path / "all")
    assert os.listdir(tmp_path / "all") == ["checkpoint-2"]  # noqa: PTH208
    assert all(it.isfinite().all() for it in AutoModel.from_pretrained(checkpoint).parameters())
    assert make_trainer(tmp_path, rows, [Stage("all")], **SAVING).train(resume_from_checkpoint=True).global_step == 4


def test_a_new_run_keeps_the_old_ones_checkpoints_apart(tmp_path):
    rows = few_rows()
    for steps in (4, 2):
        make_trainer(tmp_path, rows, [Stage("all")], **SAVING | {"max_steps": steps}).train()
    assert [last_checkpoint(tmp_path / it)[-1] for it in ("all", "all.earlier-1")] == ["2", "4"]


def test_another_command_does_not_resume_a_run_unasked(cli, scenes, tmp_path, monkeypatch):
    command = ["train", "valor", "--preset", "tiny", "--output", tmp_path, "--max-steps", 2, "--train"]
    with monkeypatch.context() as patch:
        patch.setattr("video_llms.training.run_folder.RunFolder.save", lambda *_: interrupt(None))
        assert main(list(map(str, [*command, scenes / "test.jsonl"]))) == 130
    assert "with another train" in cli(*command, scenes / "train.jsonl", fails=True)
    assert "with another seed" in cli(*command, scenes / "test.jsonl", "--seed", 1, fails=True)
    cli(*command, scenes / "test.jsonl", "--seed", 1, "--resume")
    assert json.loads((tmp_path / "trainer_state.json").read_text())["global_step"] == 2
    assert "already holds a model" in cli(*command, scenes / "test.jsonl", "--seed", 1, fails=True)
